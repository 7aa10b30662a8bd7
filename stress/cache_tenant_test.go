package stress

import (
	"fmt"
	"math/rand/v2"
	"runtime"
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
	cacheWriters   = 6
	maxItemCost    = 4
	longestItemTTL = time.Millisecond
)

// A tenant is the only writer of its keys, so it knows the one value that each
// may have.
type tenant struct {
	cache   *itemCache
	first   int
	current []*item
	all     []*item // those not yet seen to leave
	exact   bool    // nothing is evicted, expired or cleared
}

func (w *tenant) step(rng *rand.Rand) error {
	i := rng.IntN(len(w.current))
	fresh := &item{key: w.first + i, cost: 1 + rng.Int64N(maxItemCost)}
	switch n := rng.IntN(12); {
	case n < 4:
		w.set(rng, fresh)
	case n < 6:
		if err := w.compute(rng, fresh); err != nil {
			return err
		}
	case n < 7:
		w.cache.Del(fresh.key)
		w.current[i] = nil
	case rng.IntN(8*len(w.current)) == 0:
		w.cache.DeleteFunc(func(key int) bool { return key >= w.first && key < w.first+len(w.current) })
		clear(w.current)
	}
	for len(w.all) > 0 && w.all[0].exits.Load() == 1 {
		w.all = w.all[1:]
	}
	if rng.IntN(2) == 0 { // so that some values are never read
		i = rng.IntN(len(w.current))
	}
	before := time.Now()
	got, _ := w.cache.Get(w.first + i)
	return w.judge(w.first+i, got, before)
}

func (w *tenant) set(rng *rand.Rand, it *item) {
	ttl := time.Duration(0)
	if !w.exact && rng.IntN(4) == 0 {
		ttl = time.Duration(1 + rng.Int64N(int64(longestItemTTL)))
	}
	it.stored = w.cache.SetWithTTL(it.key, it, it.cost, ttl)
	if ttl > 0 {
		it.expired = time.Now().Add(ttl)
	}
	w.current[it.key-w.first], w.all = it, append(w.all, it)
}

func (w *tenant) compute(rng *rand.Rand, it *item) (err error) {
	before := time.Now()
	got, _ := w.cache.Compute(it.key, func(old *item, found bool) (*item, cachefilter.Op) {
		if err = w.judge(it.key, old, before); found {
			it.expired = old.expired
		}
		w.current[it.key-w.first], w.all = it, append(w.all, it)
		if rng.IntN(8) == 0 {
			runtime.Gosched() // let the old value be evicted meanwhile
		}
		return it, cachefilter.Store
	})
	it.stored = got == it
	return err
}

// judge checks what a call that began at before found.
func (w *tenant) judge(key int, got *item, before time.Time) error {
	switch want := w.current[key-w.first]; {
	case got != nil && (got != want || !got.stored):
		return fmt.Errorf("key %d has an old, deleted, refused or foreign value, of key %d", key, got.key)
	case got != nil && !got.expired.IsZero() && before.After(got.expired):
		return fmt.Errorf("key %d has an expired value", key)
	case w.exact && want != nil && (got == nil || !w.cache.MayContain(key)):
		return fmt.Errorf("key %d is lost", key)
	}
	return nil
}

// A tenancy is a cache and its writers.
type tenancy struct {
	*itemCache
	t       *testing.T
	tenants []*tenant
}

func newTenancy(t *testing.T, maxCost int64, keysEach int, exact bool) *tenancy {
	c := &tenancy{t: t}
	c.itemCache = newCache(t, cachefilter.Config[int, *item]{
		MaxCost: maxCost,
		Cost:    func(_ int, it *item) int64 { return it.cost },
		OnEvict: func(key int, it *item, why cachefilter.Cause) {
			if it.exits.Add(1) > 1 || key != it.key {
				t.Errorf("key %d: a value of key %d left as %v, for time %d", key, it.key, why, it.exits.Load())
			}
			c.Del(neverCached) // these would deadlock if a lock were held
			c.RemainingCost()
		},
	})
	for id := range cacheWriters {
		c.tenants = append(c.tenants, &tenant{cache: c.itemCache, first: id * keysEach, current: make([]*item, keysEach), exact: exact})
	}
	return c
}

const neverCached = -1

func (c *tenancy) steps(more ...step) []step {
	return append(times(cacheWriters, func(id int) step { return c.tenants[id].step }), more...)
}

func (c *tenancy) wantAtRest() {
	c.t.Helper()
	time.Sleep(2 * longestItemTTL)
	c.Wait()
	n, cost := 0, int64(0)
	for key, it := range c.All() {
		if n, cost = n+1, cost+it.cost; !c.MayContain(key) || it.exits.Load() != 0 {
			c.t.Errorf("key %d is cached, but the filter denies it or OnEvict had it", key)
		}
	}
	if s := c.Stats(); s.Entries != n || s.Filter.Len != n || s.Cost != cost || cost > s.MaxCost {
		c.t.Errorf("%d entries of cost %d: %+v", n, cost, s)
	}
}

// wantAllGone closes the cache, and checks that each stored value has left exactly once.
func (c *tenancy) wantAllGone() {
	c.t.Helper()
	c.Close()
	for _, w := range c.tenants {
		for _, it := range w.all {
			if left := it.exits.Load() == 1; left != it.stored {
				c.t.Fatalf("key %d: stored is %v, and OnEvict ran %d times", it.key, it.stored, it.exits.Load())
			}
		}
	}
}
