package stress

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// An item is a value that records its own life.
type item struct {
	key     int
	cost    int64
	expired time.Time // by then, if it has a TTL
	stored  bool
	exits   atomic.Int32
}

type itemCache = cachefilter.Cache[int, *item]

const (
	cacheWriters = 6
	keysEach     = 100
	maxItemCost  = 4
)

// A tenant is the only writer of its keys, so it knows the one value that each
// may have.
type tenant struct {
	cache   *itemCache
	first   int
	current [keysEach]*item
	all     []*item // those not yet seen to leave
	exact   bool    // nothing is evicted, expired or cleared
}

func (w *tenant) step(rng *rand.Rand) error {
	i := rng.IntN(keysEach)
	key := w.first + i
	switch rng.IntN(6) {
	case 0, 1:
		it, ttl := &item{key: key, cost: 1 + rng.Int64N(maxItemCost)}, time.Duration(0)
		if !w.exact && rng.IntN(3) == 0 {
			ttl = time.Duration(1 + rng.IntN(int(time.Millisecond)))
		}
		it.stored = w.cache.SetWithTTL(key, it, it.cost, ttl)
		if ttl > 0 {
			it.expired = time.Now().Add(ttl)
		}
		w.current[i], w.all = it, append(w.all, it)
	case 2:
		w.cache.Del(key)
		w.current[i] = nil
	}

	want, before := w.current[i], time.Now()
	got, ok := w.cache.Get(key)
	switch {
	case ok && (got != want || !got.stored):
		return fmt.Errorf("key %d has an old, deleted, refused or foreign value, of key %d", key, got.key)
	case ok && !got.expired.IsZero() && before.After(got.expired):
		return fmt.Errorf("key %d has an expired value", key)
	case w.exact && want != nil && (!ok || !w.cache.MayContain(key)):
		return fmt.Errorf("key %d is lost", key)
	}
	for len(w.all) > 0 && w.all[0].exits.Load() == 1 {
		w.all = w.all[1:]
	}
	return nil
}

// tenants returns a cache, the steps of its writers, and a check that each
// stored value has left exactly once.
func tenants(t *testing.T, maxCost int64, exact bool) (c *itemCache, steps []step, wantAllGone func()) {
	c = newCache(t, cachefilter.Config[int, *item]{MaxCost: maxCost, OnEvict: func(key int, it *item, why cachefilter.Cause) {
		if it.exits.Add(1) > 1 || key != it.key {
			t.Errorf("key %d: a value of key %d left as %v, for time %d", key, it.key, why, it.exits.Load())
		}
		c.RemainingCost() // takes the cache's lock
	}})
	var all []*tenant
	steps = times(cacheWriters, func(id int) step {
		all = append(all, &tenant{cache: c, first: id * keysEach, exact: exact})
		return all[id].step
	})
	return c, steps, func() {
		for _, w := range all {
			for _, it := range w.all {
				if left := it.exits.Load() == 1; left != it.stored {
					t.Fatalf("key %d: stored is %v, and OnEvict ran %d times", it.key, it.stored, it.exits.Load())
				}
			}
		}
	}
}

func wantAtRest(t *testing.T, c *itemCache) {
	t.Helper()
	time.Sleep(2 * time.Millisecond) // the longest TTL
	c.Wait()
	n, cost := 0, int64(0)
	for key, it := range c.All() {
		if n, cost = n+1, cost+it.cost; !c.MayContain(key) || it.exits.Load() != 0 {
			t.Errorf("key %d is cached, but the filter denies it or OnEvict had it", key)
		}
	}
	if s := c.Stats(); s.Entries != n || s.Filter.Len != n || s.Cost != cost || cost > s.MaxCost {
		t.Errorf("%d entries of cost %d: %+v", n, cost, s)
	}
}

func TestCacheWithRoomLosesNothing(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		// Just enough, so that entries pass through ristretto.
		c, steps, wantAllGone := tenants(t, cacheWriters*keysEach*maxItemCost, true)
		hammer(t, append(steps, paced(func(*rand.Rand) error { c.Wait(); return nil }))...)
		wantAtRest(t, c)
		c.Close()
		wantAllGone()
	})
}

func TestCacheUnderEvictionExpiryClearAndResizing(t *testing.T) {
	const most = 320
	atEachProcs(t, func(t *testing.T) {
		c, steps, wantAllGone := tenants(t, most, false)
		hammer(t, append(steps,
			paced(func(rng *rand.Rand) error { c.UpdateMaxCost(1 + rng.Int64N(most)); return nil }),
			paced(func(rng *rand.Rand) error {
				if c.Wait(); rng.IntN(8) == 0 {
					c.Clear()
				}
				return nil
			}),
			paced(func(*rand.Rand) error {
				if cost := c.Stats().Cost; cost > most+most/32+cacheWriters*maxItemCost {
					return fmt.Errorf("the cost is %d", cost)
				}
				return nil
			}))...)
		wantAtRest(t, c)
		c.Close()
		wantAllGone()
	})
}

func TestCloseInTheMiddleOfEverything(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		round := 0
		for end := scenarioEnd(); round == 0 || time.Now().Before(end); round++ {
			c, steps, wantAllGone := tenants(t, 50, false)
			var wg sync.WaitGroup
			for id, do := range steps {
				wg.Go(func() {
					for rng, n := newRand(round*cacheWriters+id), 0; n < 300; n++ {
						if n == 100 {
							[...]func(){c.Close, c.Wait, c.Clear}[id%3]()
						}
						if err := do(rng); err != nil {
							t.Error(err)
						}
					}
				})
			}
			wg.Wait()
			wantAllGone()
			if c.Set(0, new(item), 1) || c.Len() != 0 {
				t.Fatal("a closed cache took a value")
			}
		}
		t.Logf("-seed %d: %d caches closed", *seed, round)
	})
}
