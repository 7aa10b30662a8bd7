package cachefilter_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// A fixed window for each client. Store keeps the deadline, so the window ends a
// minute after its first request.
func ExampleCache_Compute_rateLimit() {
	requests, err := cachefilter.New(cachefilter.Config[string, int]{MaxCost: 100_000, TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer requests.Close()

	allow := func(client string) bool {
		n, _ := requests.Compute(client, func(n int, _ bool) (int, cachefilter.Op) { return n + 1, cachefilter.Store })
		return n <= 2
	}
	fmt.Println(allow("a"), allow("a"), allow("a"), allow("b"))
	// Output: true true false true
}

// Each Get extends the session without writing it, so none can undo a logout.
func Example_session() {
	sessions, err := cachefilter.New(cachefilter.Config[string, int64]{
		MaxCost: 100_000,
		IdleTTL: 30 * time.Minute,
		TTL:     12 * time.Hour, // however active it is
	})
	if err != nil {
		log.Fatal(err)
	}
	defer sessions.Close()

	sessions.Set("cookie", 42, 0)
	fmt.Println(sessions.Get("cookie"))
	left, _ := sessions.GetTTL("cookie")
	fmt.Println(left.Round(time.Minute))

	sessions.Del("cookie")
	fmt.Println(sessions.Get("cookie"))
	// Output:
	// 42 true
	// 30m0s
	// 0 false
}

// A token's row knows when it expires.
func Example_token() {
	type token struct{ expires time.Time }
	rows := map[string]token{"valid": {time.Now().Add(time.Hour)}, "lapsed": {time.Now().Add(-time.Hour)}}

	tokens, err := cachefilter.New(cachefilter.Config[string, token]{
		MaxCost: 100_000,
		TTLFunc: func(_ string, t token) time.Duration { return time.Until(t.expires) },
		Load:    func(_ context.Context, id string) (token, error) { return rows[id], nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer tokens.Close()

	for _, id := range []string{"valid", "lapsed"} {
		_, err := tokens.GetOrLoad(context.Background(), id)
		left, cached := tokens.GetTTL(id)
		fmt.Println(id, err, cached, left.Round(time.Minute))
	}
	// Output:
	// valid <nil> true 1h0m0s
	// lapsed <nil> false 0s
}

func ExampleCache_DeleteFunc_tenant() {
	type key struct{ tenant, name string }
	settings, err := cachefilter.New(cachefilter.Config[key, string]{MaxCost: 100_000})
	if err != nil {
		log.Fatal(err)
	}
	defer settings.Close()

	settings.Set(key{"a", "theme"}, "dark", 0)
	settings.Set(key{"b", "theme"}, "light", 0)
	settings.DeleteFunc(func(k key) bool { return k.tenant == "a" })
	for k, value := range settings.All() {
		fmt.Println(k.tenant, value)
	}
	// Output: b light
}

// While the store is down, a value that expired lately is better than an error.
func Example_outage() {
	prices, err := cachefilter.New(cachefilter.Config[string, int]{
		MaxCost:      100_000,
		StaleIfError: 10 * time.Minute,
		Load:         func(context.Context, string) (int, error) { return 0, errors.New("the store is down") },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer prices.Close()

	prices.SetWithTTL("tea", 3, 0, time.Millisecond)
	time.Sleep(20 * time.Millisecond)
	fmt.Println(prices.Get("tea"))
	fmt.Println(prices.GetOrLoad(context.Background(), "tea"))

	prices.Del("tea")
	fmt.Println(prices.GetOrLoad(context.Background(), "tea"))
	// Output:
	// 0 false
	// 3 <nil>
	// 0 the store is down
}

// The old process saves keys, not values, so the new one starts with nothing stale.
func ExampleCache_Hottest_warmStart() {
	open := func() *cachefilter.Cache[int, string] {
		pages, err := cachefilter.New(cachefilter.Config[int, string]{
			MaxCost:  100_000,
			MaxBatch: 1000, // splits a long list of keys
			LoadMany: func(_ context.Context, ids []int) (map[int]string, error) {
				rows := make(map[int]string)
				for _, id := range ids {
					rows[id] = fmt.Sprint("page ", id)
				}
				return rows, nil
			},
		})
		if err != nil {
			log.Fatal(err)
		}
		return pages
	}
	ctx := context.Background()

	old := open()
	for _, id := range []int{1, 2, 3, 2, 4, 2, 3} {
		if _, err := old.GetOrLoad(ctx, id); err != nil {
			log.Fatal(err)
		}
	}
	var hottest []int
	for id := range old.Hottest() {
		if hottest = append(hottest, id); len(hottest) == 2 {
			break
		}
	}
	var file bytes.Buffer
	if err := json.NewEncoder(&file).Encode(hottest); err != nil {
		log.Fatal(err)
	}
	old.Close()

	var ids []int
	if err := json.NewDecoder(&file).Decode(&ids); err != nil {
		log.Fatal(err)
	}
	pages := open()
	defer pages.Close()
	fmt.Println(pages.GetOrLoadMany(ctx, ids))
	// Output: map[2:page 2 3:page 3] <nil>
}

// The loader is a closure, so it can use what only the call has.
func ExampleCache_GetOrLoadFunc() {
	reports, err := cachefilter.New(cachefilter.Config[string, string]{MaxCost: 1000, TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer reports.Close()

	report := func(year int) (string, error) {
		return reports.GetOrLoadFunc(context.Background(), fmt.Sprint("sales/", year), func(context.Context) (string, error) {
			fmt.Println("adding up", year)
			return fmt.Sprint("sales of ", year), nil
		})
	}
	fmt.Println(report(2026))
	fmt.Println(report(2026))
	// Output:
	// adding up 2026
	// sales of 2026 <nil>
	// sales of 2026 <nil>
}

// A loader that asks for another key must not pass on that key's ErrNotFound,
// which would say that its own key does not exist.
func Example_nestedLoad() {
	parents := map[string]string{"root": "", "child": "root", "orphan": "gone"}

	var paths *cachefilter.Cache[string, string]
	paths, err := cachefilter.New(cachefilter.Config[string, string]{
		MaxCost:     1000,
		NegativeTTL: time.Minute,
		Load: func(ctx context.Context, name string) (string, error) {
			parent, ok := parents[name]
			if !ok {
				return "", cachefilter.ErrNotFound
			} else if parent == "" {
				return name, nil
			}
			path, err := paths.GetOrLoad(ctx, parent)
			if errors.Is(err, cachefilter.ErrNotFound) {
				return "", fmt.Errorf("the parent of %s is missing", name) // no %w
			}
			return path + "/" + name, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer paths.Close()

	fmt.Println(paths.GetOrLoad(context.Background(), "child"))
	_, err = paths.GetOrLoad(context.Background(), "orphan")
	fmt.Println(err)
	// Output:
	// root/child <nil>
	// the parent of orphan is missing
}
