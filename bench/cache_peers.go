package main

import (
	"github.com/Yiling-J/theine-go"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/maypok86/otter/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/internal/ablation"
)

// A cache runs an operation over keys and counts the successes.
type cache[K any] struct {
	get, set    func([]K) int
	wait, close func()
}

type cachePeer[K any] struct {
	name string
	open func(entries int) cache[K]
}

// filled returns a cache that holds exactly the keys.
func (p cachePeer[K]) filled(keys []K) cache[K] {
	const belowEveryBuffer = 1000
	c := p.open(len(keys))
	for from := 0; from < len(keys); from += belowEveryBuffer {
		c.set(keys[from:min(from+belowEveryBuffer, len(keys))])
		c.wait()
	}
	return c
}

func ourCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{ours, func(n int) cache[K] {
		return adapt(must(cachefilter.New(cachefilter.Config[K, int]{MaxCost: int64(n)})))
	}}
}

//go:noinline
func adapt[K comparable](c *cachefilter.Cache[K, int]) cache[K] {
	return cache[K]{
		func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
		func(keys []K) int { return count(keys, func(k K) bool { return c.Set(k, 1, 1) }) },
		c.Wait, c.Close,
	}
}

func unfilteredCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{"ours, filter unread", func(n int) cache[K] {
		ablation.SkipFilter = true
		defer func() { ablation.SkipFilter = false }()
		return ourCache[K]().open(n)
	}}
}

// ristrettoCache has the settings that its documentation advises.
//
//go:noinline
func ristrettoCache[K ristretto.Key]() cachePeer[K] {
	return cachePeer[K]{"ristretto", func(n int) cache[K] {
		c := must(ristretto.NewCache(&ristretto.Config[K, int]{
			NumCounters: 10 * int64(n), MaxCost: int64(n), BufferItems: 64, IgnoreInternalCost: true,
		}))
		return cache[K]{
			func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
			func(keys []K) int { return count(keys, func(k K) bool { return c.Set(k, 1, 1) }) },
			c.Wait, c.Close,
		}
	}}
}

//go:noinline
func otterCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{"otter", func(n int) cache[K] {
		c := otter.Must(&otter.Options[K, int]{MaximumSize: n})
		return cache[K]{
			func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.GetIfPresent(k); return ok }) },
			func(keys []K) int { return count(keys, func(k K) bool { c.Set(k, 1); return true }) },
			c.CleanUp, func() { c.StopAllGoroutines() },
		}
	}}
}

//go:noinline
func theineCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{"theine", func(n int) cache[K] {
		c := must(theine.NewBuilder[K, int](int64(n)).Build())
		return cache[K]{
			func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
			func(keys []K) int { return count(keys, func(k K) bool { return c.Set(k, 1, 1) }) },
			c.Wait, c.Close,
		}
	}}
}

// A field is several caches with the same contents.
type field[K any] []cache[K]

func newField[K any](keys []K, peers ...cachePeer[K]) field[K] {
	return each(peers, func(p cachePeer[K]) cache[K] { return p.filled(keys) })
}

func (f field[K]) race(ops int, run func(cache[K])) []float64 {
	return race(7, ops, each(f, func(c cache[K]) func() { return func() { run(c) } })...)
}

func (f field[K]) gets(keys []K) []float64 {
	return f.race(len(keys), func(c cache[K]) { c.get(keys) })
}

func (f field[K]) close() {
	for _, c := range f {
		c.close()
	}
}

var stringCaches = []cachePeer[string]{ourCache[string](), ristrettoCache[string](), otterCache[string](), theineCache[string]()}

func stringCacheNames() []string {
	return each(stringCaches, func(p cachePeer[string]) string { return p.name })
}

func newCacheTable(corner string) *table {
	return newTable(append([]string{corner}, stringCacheNames()...)...)
}
