package main

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

type otterConfig = otter.Options[string, int]

// A feature is the two caches, set up to use it, and the rows that time it.
type feature struct {
	name      string
	ours      func(stringConfig) cache[string]
	otter     func(*otterConfig) cache[string]
	workloads []workload
}

func (f feature) peers() []cachePeer[string] {
	return []cachePeer[string]{
		{ours, func(s setup) cache[string] { return f.ours(ourConfig[string](s)) }},
		{"otter", func(s setup) cache[string] { return f.otter(otterOptions[string](s)) }},
	}
}

func (s *suite) features() (string, error) {
	var results []result
	for _, f := range features {
		workloads := each(f.workloads, func(w workload) workload { w.name = f.name + ": " + w.name; return w })
		results = append(results, s.compare(asService, s.chosen(f.peers()), s.sizesOr(cacheSizes...), workloads)...)
	}
	return comparison("ns a key, with a TTL and metrics", namesOf(s.chosen(oursAndOtter)), results), nil
}

var features = []feature{
	{"With a feed", ourFed, otterUsual, slices.Concat([]workload{hit, twoHit}, onOneAndTwo(func(name string, goroutines int) workload {
		return reading("hit by GetOrLoad"+name, goroutines, 0, zipf, loads(context.Background()))
	}), []workload{update})},
	{"A loader that waits on its context", ourQueries, otterUsual, onOneAndTwo(func(name string, goroutines int) workload {
		return inserting("load"+name, filled, goroutines, loadsPerRound/2, loads(context.Background()))
	})},
	{"Compute", ourCounters, otterCounters, onOneAndTwo(func(name string, goroutines int) workload {
		return updating("increment"+name, goroutines, zipf, sets)
	})},
	{"TTLFunc", ourTokens, otterTokens, slices.Concat([]workload{hit, update, twoUpdate}, onOneAndTwo(func(name string, goroutines int) workload {
		return inserting("load"+name, filled, goroutines, loadsPerRound/2, loads(context.Background()))
	}))},
	{"IdleTTL", ourSessions, otterSessions, []workload{hit, twoHit, {"hit of one key, 2 goroutines", filled, func(t *trial) []float64 {
		return t.time(2, func() []string { return slices.Repeat(stringKeys(span(0, 1)), t.scaled(readsPerRound)) }, gets)
	}}}},
	{"DeleteFunc", ourUsual, otterUsual, onOneAndTwo(func(name string, goroutines int) workload {
		return workload{"one tenant in 16, for each entry" + name, filled, dropTenants(goroutines)}
	})},
	{"Hottest", ourUsual, otterUsual, onOneAndTwo(func(name string, goroutines int) workload {
		return workload{"for each entry" + name, filled, walkHottest(goroutines)}
	})},
	{"StaleIfError", ourOutage, otterOutage, onOneAndTwo(func(name string, goroutines int) workload {
		return workload{"failed load" + name, filled, func(t *trial) []float64 {
			time.Sleep(outageTTL)
			return t.time(goroutines, t.drawn(loadsPerRound/2, 0, zipf), loads(context.Background()))
		}}
	})},
	{"GetOrLoadFunc", ourClosures, otterClosures, slices.Concat(onOneAndTwo(func(name string, goroutines int) workload {
		return reading("hit"+name, goroutines, 0, zipf, loads(context.Background()))
	}), onOneAndTwo(func(name string, goroutines int) workload {
		return inserting("load"+name, filled, goroutines, loadsPerRound/2, loads(context.Background()))
	}))},
	{"MaxBatch", ourBatches, otterUsual, append(onOneAndTwo(func(name string, goroutines int) workload {
		return inserting("load"+name, filled, goroutines, 512, loads(context.Background()))
	}), inserting("load, 2,000 goroutines", filled, 2000, loadsPerRound/2, loads(context.Background())))},
}

func onOneAndTwo(on func(suffix string, goroutines int) workload) []workload {
	return []workload{on("", 1), on(", 2 goroutines", 2)}
}

func ourUsual(config stringConfig) cache[string] { return adapt(must(cachefilter.New(config))) }

func otterUsual(config *otterConfig) cache[string] { return adaptOtter(otter.Must(config)) }

func ourFed(config stringConfig) cache[string] {
	config.Source = new(guardtest.Store[string, int])
	c := must(cachefilter.New(config))
	check(c.Ready(context.Background()))
	return adapt(c)
}

// ourQueries uses its context as a database driver does, which makes its timer.
func ourQueries(config stringConfig) cache[string] {
	config.Load = func(ctx context.Context, _ string) (int, error) {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		default:
			return 1, nil
		}
	}
	return ourUsual(config)
}

func ourCounters(config stringConfig) cache[string] {
	c := must(cachefilter.New(config))
	return adapt(c).withSet(func(key string) bool {
		_, ok := c.Compute(key, func(n int, _ bool) (int, cachefilter.Op) { return n + 1, cachefilter.Store })
		return ok
	})
}

// otterCounters keep their deadlines when they change, as ours do.
func otterCounters(config *otterConfig) cache[string] {
	config.ExpiryCalculator = otter.ExpiryCreating[string, int](time.Hour)
	c := otter.Must(config)
	return adaptOtter(c).withSet(func(key string) bool {
		_, ok := c.Compute(key, func(n int, _ bool) (int, otter.ComputeOp) { return n + 1, otter.WriteOp })
		return ok
	})
}

func (c cache[K]) withSet(set func(K) bool) cache[K] {
	c.set = func(keys []K) int { return count(keys, set) }
	return c
}

func (c cache[K]) withLoad(load func(context.Context, K) bool) cache[K] {
	c.load = func(ctx context.Context, keys []K) int { return count(keys, func(k K) bool { return load(ctx, k) }) }
	return c
}

// tokenLife is from one hour to about five, by the key.
func tokenLife(key string, _ int) time.Duration { return time.Hour + time.Duration(key[0])*time.Minute }

func ourTokens(config stringConfig) cache[string] {
	config.TTL, config.TTLFunc = 0, tokenLife
	return ourUsual(config)
}

func otterTokens(config *otterConfig) cache[string] {
	config.ExpiryCalculator = otter.ExpiryWritingFunc(func(e otter.Entry[string, int]) time.Duration { return tokenLife(e.Key, e.Value) })
	return otterUsual(config)
}

func ourSessions(config stringConfig) cache[string] {
	config.TTL, config.IdleTTL = 0, time.Hour
	return ourUsual(config)
}

func otterSessions(config *otterConfig) cache[string] {
	config.ExpiryCalculator = otter.ExpiryAccessing[string, int](time.Hour)
	return otterUsual(config)
}

// dropTenants has each goroutine drop a tenant of its own, and then puts them back.
func dropTenants(goroutines int) func(*trial) []float64 {
	tenantOf := func(key string) int { return int(key[keySize-1] % 16) }
	return func(t *trial) []float64 {
		dropped := slices.DeleteFunc(stringKeys(span(0, t.setup.maxCost)), func(key string) bool { return tenantOf(key) >= goroutines })
		return t.medians(func() []string { return dropped }, func(c cache[string], dropped []string) float64 {
			defer c.feed(c.set, dropped)
			return timed(goroutines*t.setup.maxCost, func() {
				inParallel(goroutines, goroutines, func(tenant, _ int) { c.deleteFunc(func(key string) bool { return tenantOf(key) == tenant }) })
				c.wait()
			})
		})
	}
}

func walkHottest(goroutines int) func(*trial) []float64 {
	return func(t *trial) []float64 {
		return t.medians(t.drawn(readsPerRound/4, 0, zipf), func(c cache[string], reads []string) float64 {
			c.get(reads)
			var entries atomic.Int64
			ns := timed(1, func() { inParallel(goroutines, goroutines, func(int, int) { entries.Add(length(c.hottest)) }) })
			return ns / float64(entries.Load())
		})
	}
}

func length[T any](items iter.Seq[T]) (n int64) {
	for range items {
		n++
	}
	return n
}

const outageTTL = time.Millisecond

var errOutage = errors.New("the store is down")

func failToLoad(context.Context, string) (int, error) { return 0, errOutage }

// ourOutage counts only the calls that got a stale value.
func ourOutage(config stringConfig) cache[string] {
	config.TTL, config.StaleIfError, config.Load, config.LoadMany = outageTTL, time.Hour, failToLoad, nil
	return ourUsual(config)
}

// otterOutage has no stale value to serve, so its calls end with the error.
func otterOutage(config *otterConfig) cache[string] {
	config.ExpiryCalculator = otter.ExpiryWriting[string, int](outageTTL)
	c := otter.Must(config)
	adapted := adaptOtter(c).withLoad(func(ctx context.Context, key string) bool {
		_, err := c.Get(ctx, key, otter.LoaderFunc[string, int](failToLoad))
		return err != nil
	})
	adapted.entries = func() int { return config.MaximumSize } // their loss is the point
	return adapted
}

func ourClosures(config stringConfig) cache[string] {
	config.Load, config.LoadMany = nil, nil
	c := must(cachefilter.New(config))
	return adapt(c).withLoad(func(ctx context.Context, key string) bool {
		_, err := c.GetOrLoadFunc(ctx, key, func(context.Context) (int, error) { return len(key), nil })
		return err == nil
	})
}

func otterClosures(config *otterConfig) cache[string] {
	c := otter.Must(config)
	return adaptOtter(c).withLoad(func(ctx context.Context, key string) bool {
		_, err := c.Get(ctx, key, otter.LoaderFunc[string, int](func(context.Context, string) (int, error) { return len(key), nil }))
		return err == nil
	})
}

func ourBatches(config stringConfig) cache[string] {
	config.MaxBatch = bulkSize
	return ourUsual(config)
}
