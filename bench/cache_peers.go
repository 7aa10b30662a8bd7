package main

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/Yiling-J/theine-go"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"
	"github.com/maypok86/otter/v2/stats"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// A setup is what every contender is configured with, each in its own terms.
type setup struct {
	maxCost int
	ttl     time.Duration // from the last write
	metrics bool

	// meanCost is set if costs differ, since ristretto sizes its sketch by entries.
	// A value is then its entry's cost.
	meanCost int

	counters int // ristretto's NumCounters, if not ten for each entry

	// replay makes otter maintain itself on the caller, so that it loses no
	// record of a read. That is for hit ratios.
	replay bool
}

// asService is how services run a cache.
var asService = setup{ttl: time.Hour, metrics: true}

// A cache runs an operation over keys and counts the successes. An operation
// that it does not have is nil.
type cache[K any] struct {
	get, set    func([]K) int
	load        func(context.Context, []K) int
	loadMany    func(context.Context, []K) int // in one call
	put         func(key K, cost int)
	del         func([]K)
	deleteFunc  func(func(K) bool)
	hottest     iter.Seq[K]
	resize      func(maxCost int)
	entries     func() int
	wait, close func()
}

// feed writes the keys so slowly that no cache drops one.
func (c cache[K]) feed(write func([]K) int, keys []K) {
	const belowEveryBuffer = 1000
	for part := range slices.Chunk(keys, belowEveryBuffer) {
		write(part)
		c.wait()
	}
}

// setAndGet reads each key once, right after writing it.
func (c cache[K]) setAndGet(keys []K) (accepted int) {
	for i := range keys {
		accepted += c.set(keys[i : i+1])
		c.get(keys[i : i+1])
	}
	return accepted
}

// getOrSet sets each key that it misses, and counts the hits.
func (c cache[K]) getOrSet(keys []K) (hits int) {
	for i := range keys {
		if c.get(keys[i:i+1]) > 0 {
			hits++
		} else {
			c.set(keys[i : i+1])
		}
	}
	return hits
}

type cachePeer[K any] struct {
	name string
	open func(setup) cache[K]
}

func loadOne[K any](context.Context, K) (int, error) { return 1, nil }

func loadAll[K comparable](_ context.Context, keys []K) (map[K]int, error) { //nolint:unparam // a loader's signature
	values := make(map[K]int, len(keys))
	for _, key := range keys {
		values[key] = 1
	}
	return values, nil
}

func ourConfig[K comparable](s setup) cachefilter.Config[K, int] {
	return cachefilter.Config[K, int]{MaxCost: int64(s.maxCost), TTL: s.ttl, Metrics: s.metrics, Load: loadOne[K], LoadMany: loadAll[K]}
}

func ourCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{ours, func(s setup) cache[K] { return adapt(must(cachefilter.New(ourConfig[K](s)))) }}
}

//go:noinline
func adapt[K comparable](c *cachefilter.Cache[K, int]) cache[K] {
	return cache[K]{
		get: func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
		set: func(keys []K) int { return count(keys, func(k K) bool { return c.Set(k, 1, 1) }) },
		load: func(ctx context.Context, keys []K) int {
			return count(keys, func(k K) bool { _, err := c.GetOrLoad(ctx, k); return err == nil })
		},
		loadMany:   func(ctx context.Context, keys []K) int { must(c.GetOrLoadMany(ctx, keys)); return len(keys) },
		put:        func(key K, cost int) { c.Set(key, cost, int64(cost)) },
		del:        func(keys []K) { count(keys, func(k K) bool { c.Del(k); return true }) },
		deleteFunc: c.DeleteFunc,
		hottest:    func(yield func(K) bool) { c.Hottest()(func(key K, _ int) bool { return yield(key) }) },
		resize:     func(n int) { c.UpdateMaxCost(int64(n)) },
		entries:    c.Len,
		wait:       c.Wait,
		close:      c.Close,
	}
}

func otterOptions[K comparable](s setup) *otter.Options[K, int] {
	o := &otter.Options[K, int]{MaximumSize: s.maxCost}
	if s.ttl > 0 {
		o.ExpiryCalculator = otter.ExpiryWriting[K, int](s.ttl)
	}
	if s.metrics {
		o.StatsRecorder = stats.NewCounter()
	}
	if s.meanCost > 0 {
		o.MaximumSize, o.MaximumWeight = 0, uint64(s.maxCost)
		o.Weigher = func(_ K, cost int) uint32 { return uint32(cost) }
	}
	if s.replay {
		o.Executor = func(maintain func()) { maintain() }
	}
	return o
}

func otterCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{"otter", func(s setup) cache[K] { return adaptOtter(otter.Must(otterOptions[K](s))) }}
}

//go:noinline
func adaptOtter[K comparable](c *otter.Cache[K, int]) cache[K] {
	var one otter.Loader[K, int] = otter.LoaderFunc[K, int](loadOne[K])
	var many otter.BulkLoader[K, int] = otter.BulkLoaderFunc[K, int](loadAll[K])
	return cache[K]{
		get: func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.GetIfPresent(k); return ok }) },
		set: func(keys []K) int { return count(keys, func(k K) bool { c.Set(k, 1); return true }) },
		load: func(ctx context.Context, keys []K) int {
			return count(keys, func(k K) bool { _, err := c.Get(ctx, k, one); return err == nil })
		},
		loadMany: func(ctx context.Context, keys []K) int { must(c.BulkGet(ctx, keys, many)); return len(keys) },
		put:      func(key K, cost int) { c.Set(key, cost) },
		del:      func(keys []K) { count(keys, func(k K) bool { c.Invalidate(k); return true }) },
		deleteFunc: func(doomed func(K) bool) { // unlike ours, it misses loads under way
			for key := range c.Keys() {
				if doomed(key) {
					c.Invalidate(key)
				}
			}
		},
		hottest: func(yield func(K) bool) { c.Hottest()(func(e otter.Entry[K, int]) bool { return yield(e.Key) }) },
		resize:  func(n int) { c.SetMaximum(uint64(n)) },
		entries: c.EstimatedSize,
		wait:    c.CleanUp,
		close:   func() { c.StopAllGoroutines() },
	}
}

// ristrettoConfig has the settings that its documentation advises.
func ristrettoConfig[K ristretto.Key](s setup) *ristretto.Config[K, int] {
	return &ristretto.Config[K, int]{
		NumCounters: int64(cmp.Or(s.counters, 10*(s.maxCost/max(s.meanCost, 1)))), MaxCost: int64(s.maxCost),
		BufferItems: 64, IgnoreInternalCost: true, Metrics: s.metrics,
	}
}

//go:noinline
func ristrettoCache[K ristretto.Key]() cachePeer[K] {
	return cachePeer[K]{"ristretto", func(s setup) cache[K] {
		c := must(ristretto.NewCache(ristrettoConfig[K](s)))
		return cache[K]{
			get:     func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
			set:     func(keys []K) int { return count(keys, func(k K) bool { return c.SetWithTTL(k, 1, 1, s.ttl) }) },
			put:     func(key K, cost int) { c.Set(key, cost, int64(cost)) },
			del:     func(keys []K) { count(keys, func(k K) bool { c.Del(k); return true }) },
			entries: func() int { return int(c.MaxCost() - c.RemainingCost()) },
			wait:    c.Wait,
			close:   c.Close,
		}
	}}
}

// theineCache always counts its hits and misses.
//
//go:noinline
func theineCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{"theine", func(s setup) cache[K] {
		c := must(theine.NewBuilder[K, int](int64(s.maxCost)).Build())
		return cache[K]{
			get:     func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
			set:     func(keys []K) int { return count(keys, func(k K) bool { return c.SetWithTTL(k, 1, 1, s.ttl) }) },
			put:     func(key K, cost int) { c.Set(key, cost, int64(cost)) },
			entries: c.Len,
			wait:    c.Wait,
			close:   c.Close,
		}
	}}
}

var stringCaches = []cachePeer[string]{ourCache[string](), otterCache[string](), ristrettoCache[string](), theineCache[string]()}

var oursAndOtter = stringCaches[:2]

// chosen returns our cache, which is the first, and the peers that -peers names.
func (s *suite) chosen(peers []cachePeer[string]) []cachePeer[string] {
	return slices.DeleteFunc(slices.Clone(peers), func(p cachePeer[string]) bool { return p.name != ours && !s.peers.matches(p.name) })
}

func namesOf(peers []cachePeer[string]) []string {
	return each(peers, func(p cachePeer[string]) string { return p.name })
}

// A field is several caches with the same setup.
type field[K any] []cache[K]

func openAll[K any](peers []cachePeer[K], s setup) field[K] {
	return each(peers, func(p cachePeer[K]) cache[K] { return p.open(s) })
}

func (f field[K]) close() {
	for _, c := range f {
		c.close()
	}
}
