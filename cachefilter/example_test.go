package cachefilter_test

import (
	"bytes"
	"context"
	"errors"
	"expvar"
	"fmt"
	"iter"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/segmented"
)

func Example() {
	cache, err := cachefilter.New(cachefilter.Config[string, int]{MaxCost: 10_000})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	cache.Set("alice", 42, 1)
	fmt.Println(cache.Get("alice"))
	fmt.Println(cache.Get("bob"))
	// Output:
	// 42 true
	// 0 false
}

func ExampleCache_GetOrLoad() {
	cache, err := cachefilter.New(cachefilter.Config[int, string]{
		MaxCost:     10_000,
		TTL:         time.Hour,
		NegativeTTL: time.Minute,
		Load: func(_ context.Context, id int) (string, error) {
			fmt.Println("loading", id)
			if id != 1 {
				return "", cachefilter.ErrNotFound
			}
			return "alice", nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	for _, id := range []int{1, 1, 2, 2} {
		name, err := cache.GetOrLoad(context.Background(), id)
		fmt.Printf("%q %v\n", name, err)
	}
	// Output:
	// loading 1
	// "alice" <nil>
	// "alice" <nil>
	// loading 2
	// "" cachefilter: not found
	// "" cachefilter: not found
}

func ExampleCache_GetOrLoadMany() {
	cache, err := cachefilter.New(cachefilter.Config[int, string]{
		MaxCost: 10_000,
		LoadMany: func(_ context.Context, ids []int) (map[int]string, error) {
			fmt.Println("loading", ids)
			return map[int]string{2: "bob"}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	cache.Set(1, "alice", 0)
	fmt.Println(cache.GetOrLoadMany(context.Background(), []int{1, 2, 3}))
	// Output:
	// loading [2 3]
	// map[1:alice 2:bob] <nil>
}

// Keys that the store lacks are answered without a load.
func ExampleCache_Write() {
	ctx := context.Background()
	var store sync.Map // stands for a database that only this process changes
	cache, err := cachefilter.New(cachefilter.Config[int, string]{
		MaxCost: 10_000,
		Load: func(_ context.Context, id int) (string, error) {
			fmt.Println("loading", id)
			if name, ok := store.Load(id); ok {
				return name.(string), nil
			}
			return "", cachefilter.ErrNotFound
		},
		Source: guard.SoleWriter(func(context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				store.Range(func(id, _ any) bool { return yield(id.(int), nil) })
			}
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	_ = cache.Ready(ctx) // optional: until then, every miss is loaded

	_, err = cache.GetOrLoad(ctx, 1)
	fmt.Println(errors.Is(err, cachefilter.ErrNotFound))

	_ = cache.Write(ctx, 1, func(context.Context) error {
		store.Store(1, "alice")
		return nil
	})
	fmt.Println(cache.GetOrLoad(ctx, 1))
	// Output:
	// true
	// loading 1
	// alice <nil>
}

// A digest lets one replica ask whether another is likely to have a key, for a
// few bytes a key.
func Example_digest() {
	cache, err := cachefilter.New(cachefilter.Config[string, int]{MaxCost: 10_000})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	cache.Set("alice", 42, 1)

	digest, _ := segmented.New(segmented.Config{Capacity: max(cache.Len(), 100), Seed: 1})
	for key := range cache.All() {
		_ = digest.AddString(key) // it can grow 64 times
	}
	var wire bytes.Buffer
	_, _ = digest.WriteTo(&wire)

	// On the other replica. The digest tells what was cached when it was made.
	peer, _ := segmented.Read(&wire)
	fmt.Println(peer.ContainsString("alice"), peer.ContainsString("bob"))
	// Output: true false
}

// Publish a cache's Stats at /debug/vars.
func Example_expvar() {
	cache, err := cachefilter.New(cachefilter.Config[string, int]{MaxCost: 10_000, Metrics: true})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	stats := expvar.Func(func() any { return cache.Stats() })
	new(expvar.Map).Set("users", stats) // in a service: expvar.Publish("users", stats)

	cache.Get("bob")
	fmt.Println(strings.Split(stats.String(), ",")[1])
	// Output: "Misses":1
}

// Lookup tells a trace or a log how each call was answered.
func ExampleCache_Lookup() {
	lengths, err := cachefilter.New(cachefilter.Config[string, int]{
		MaxCost: 1000,
		Load:    func(_ context.Context, word string) (int, error) { return len(word), nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer lengths.Close()

	fmt.Println(lengths.Lookup(context.Background(), "cuckoo"))
	fmt.Println(lengths.Lookup(context.Background(), "cuckoo"))
	// Output:
	// 6 loaded <nil>
	// 6 hit <nil>
}

// The loader gets the caller's trace span, and not its transaction.
func Example_loadContext() {
	type spanKey struct{}
	type transactionKey struct{}
	cache, err := cachefilter.New(cachefilter.Config[string, string]{
		MaxCost: 1000,
		LoadContext: func(caller context.Context) context.Context {
			return context.WithValue(context.Background(), spanKey{}, caller.Value(spanKey{}))
		},
		Load: func(ctx context.Context, _ string) (string, error) {
			fmt.Println(ctx.Value(spanKey{}), ctx.Value(transactionKey{}))
			return "value", nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	ctx := context.WithValue(context.Background(), spanKey{}, "span 7")
	ctx = context.WithValue(ctx, transactionKey{}, "uncommitted")
	fmt.Println(cache.GetOrLoad(ctx, "key"))
	// Output:
	// span 7 <nil>
	// value <nil>
}
