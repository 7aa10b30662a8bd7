package cachefilter

import (
	"math"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
)

func TestCacheHoldsExactlyItsBudget(t *testing.T) {
	for _, size := range []int{1, 2, 10, 1000} {
		c := newCache(t, Config[int, int]{MaxCost: int64(size)})
		setRange(c, 0, size, 0)
		wantAtRest(t, c)
		for key := range size {
			wantValue(t, c, key, key)
		}
		setRange(c, size, 20*size, 0)
		wantAtRest(t, c)
		if s := c.Stats(); s.Entries != size || s.Evictions != uint64(19*size) || s.CostEvicted != s.Evictions || s.CostAdded != uint64(20*size) {
			t.Errorf("MaxCost %d: %+v", size, s)
		}
	}
}

func TestFloodOvershootsByItsBoundAtMost(t *testing.T) {
	const size, writers = 3200, 4
	c := newCache(t, Config[int, int]{MaxCost: size})
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for key := w; key < 100_000; key += writers {
				ok := c.Set(key, key, 0)
				if key%3 == 0 {
					c.Get(key)
				}
				if over := -c.RemainingCost(); !ok || over > size/32+writers {
					t.Errorf("Set = %v, %d over budget", ok, over)
					return
				}
			}
		})
	}
	wg.Wait()
	wantAtRest(t, c)
}

func TestRaisedCostsAndLoweredBudgetsEvict(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 1000})
	setRange(c, 0, 1000, 1)
	c.Wait()
	setRange(c, 0, 100, 9)
	wantAtRest(t, c)
	for _, budget := range []int{100, 5000, 3, 0, 40} {
		for key := range c.All() {
			c.Get(key)
		}
		c.UpdateMaxCost(int64(budget))
		wantAtRest(t, c)
		c.Clear()
		setRange(c, 0, 2*budget+1, 1)
		wantAtRest(t, c)
		if c.Len() != budget || c.MaxCost() != int64(budget) {
			t.Errorf("budget %d: %d entries", budget, c.Len())
		}
	}
}

func TestCostsOfAnySize(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 100, Cost: func(_, value int) int64 { return int64(value) }})
	c.Set(1, 100, 0)
	wantAtRest(t, c)
	wantValue(t, c, 1, 100)
	c.Set(1, 0, 0)
	c.Set(2, 50, 7)
	if left := c.RemainingCost(); left != 92 {
		t.Errorf("RemainingCost = %d, want 92", left)
	}
	c.UpdateMaxCost(math.MaxInt64)
	setRange(c, 0, 100, policy.MaxCost)
	wantAtRest(t, c)
}

func TestBudgetInBytesStartsSmallAndFollowsItsEntries(t *testing.T) {
	before := liveHeap()
	c := newCache(t, Config[int, int]{MaxCost: 8 << 30})
	setRange(c, 0, 100, 1000)
	if grew := liveHeap() - before; grew > 100<<10 {
		t.Errorf("100 entries take %d bytes", grew)
	}
	setRange(c, 0, 100, 1<<28)
	wantAtRest(t, c)
	setRange(c, 100, 20_000, 1<<20)
	for key := range 100 {
		c.Del(key)
	}
	setRange(c, 20_000, 40_000, 1<<20)
	wantAtRest(t, c)
	if c.Len() != 8192 {
		t.Errorf("%d entries", c.Len())
	}
}

func TestOnEvictGetsTheRealKeyAndCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var got []string
		c := newCache(t, Config[string, string]{MaxCost: 2, OnEvict: func(key, value string, why Cause) {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, key+"="+value+" "+why.String())
		}})
		c.Set("a", "1", 0)
		c.Set("a", "2", 0)
		c.Del("a")
		c.Del("a")
		c.SetWithTTL("b", "3", 0, time.Second)
		time.Sleep(2 * time.Second)
		c.Set("c", "4", 2)
		c.UpdateMaxCost(1)
		c.Wait()
		c.Set("d", "5", 0)
		c.Clear()
		c.Set("e", "6", 0)
		c.Close()
		want := []string{"a=1 replaced", "a=2 deleted", "b=3 expired", "c=4 evicted", "d=5 cleared", "e=6 cleared"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if s := c.Stats(); s.Replacements != 1 || s.Deletions != 1 || s.Expirations != 1 || s.Evictions != 1 || s.Clearances != 2 {
			t.Errorf("%+v", s)
		}
	})
}

func TestOnEvictMayCallTheCache(t *testing.T) {
	var c *Cache[int, int]
	var stored, left atomic.Int64
	set := func(key int) {
		if c.Set(key, key, 0) {
			stored.Add(1)
		}
	}
	c = newCache(t, Config[int, int]{MaxCost: 20, OnEvict: func(key, _ int, _ Cause) {
		left.Add(1)
		if key > 0 {
			set(-key)
			c.Del(key + 3)
			c.UpdateMaxCost(c.MaxCost())
			c.Stats()
		}
		if key%500 == 1 {
			c.Clear()
		}
	}})
	for key := range 5000 {
		set(key)
	}
	c.Close()
	if stored.Load() != left.Load() {
		t.Errorf("%d values stored, %d left", stored.Load(), left.Load())
	}
}

func TestWaitAndCloseOutlastEarlierCallbacks(t *testing.T) {
	for name, wait := range map[string]func(*Cache[int, int]){"Wait": (*Cache[int, int]).Wait, "Close": (*Cache[int, int]).Close} {
		synctest.Test(t, func(t *testing.T) {
			release := make(chan struct{})
			c := newCache(t, Config[int, int]{MaxCost: 10, OnEvict: func(int, int, Cause) { <-release }})
			c.Set(1, 1, 0)
			go c.Del(1)
			synctest.Wait()
			var returned atomic.Int32
			for _, waiter := range []func(*Cache[int, int]){wait, (*Cache[int, int]).Wait} {
				go func() { waiter(c); returned.Add(1) }()
				synctest.Wait()
			}
			if returned.Load() != 0 {
				t.Errorf("%s, or a Wait after it, returned during OnEvict", name)
			}
			close(release)
		})
	}
}

func TestWriteNeverEvictsItsOwnValue(t *testing.T) {
	for _, tc := range []struct{ budget, cost int64 }{{1, 1}, {10, 1}, {100, 1}, {1000, 200}, {1000, 1000}} {
		c := newCache(t, Config[int, int]{MaxCost: tc.budget})
		for key := range 500 {
			for cached := range c.All() {
				c.Get(cached)
			}
			c.Set(key, key, tc.cost)
			wantAtRest(t, c)
			wantValue(t, c, key, key)
		}
	}
}

func TestMemoryFollowsALoweredBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("fills a large cache")
	}
	before := liveHeap()
	c := newCache(t, Config[int, int]{MaxCost: 200_000, TTL: time.Hour})
	setRange(c, 0, 200_000, 0)
	c.Wait()
	c.UpdateMaxCost(20)
	wantAtRest(t, c)
	if grew := liveHeap() - before; grew > 1<<20 {
		t.Errorf("20 entries take %d bytes", grew)
	}
}

func TestCostIsNotSummedInTheMiddleOfAnEviction(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 10})
	summed := make(chan int64, 1)
	c.policy.Pause(func() {
		go func() { summed <- c.RemainingCost() }()
		waiting := regexp.MustCompile(`\[sync\.Mutex\.Lock.*\n(.+\n)*.*totals`)
		for stacks := make([]byte, 1<<20); !waiting.Match(stacks[:runtime.Stack(stacks, true)]); runtime.Gosched() {
			if len(summed) > 0 {
				t.Error("RemainingCost did not wait")
				return
			}
		}
	})
	<-summed
}
