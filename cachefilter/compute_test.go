package cachefilter

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

func increment(n int, _ bool) (int, Op) { return n + 1, Store }

func wantComputed(t *testing.T, c *Cache[string, int], op Op, value, want int, wantCached bool) {
	t.Helper()
	if got, cached := c.Compute("k", func(int, bool) (int, Op) { return value, op }); got != want || cached != wantCached {
		t.Fatalf("Compute with op %d = %d, %v; want %d, %v", op, got, cached, want, wantCached)
	}
	if got, cached := c.Get("k"); got != want || cached != wantCached {
		t.Fatalf("Get after op %d = %d, %v; want %d, %v", op, got, cached, want, wantCached)
	}
}

func TestComputeReturnsWhatIsCachedAfterwards(t *testing.T) {
	c := newCache(t, Config[string, int]{MaxCost: 10, Cost: func(_ string, value int) int64 { return int64(value) }})
	wantComputed(t, c, Keep, 1, 0, false)
	wantComputed(t, c, Remove, 1, 0, false)
	wantComputed(t, c, Store, 2, 2, true)
	wantComputed(t, c, Keep, 3, 2, true)
	wantComputed(t, c, Remove, 4, 0, false)
	wantComputed(t, c, Store, 5, 5, true)
	wantComputed(t, c, Store, 11, 0, false) // refused, and the old value goes
	if s := c.Stats(); s.Refusals != 1 || s.CostAdded != 7 || s.Cost != 0 {
		t.Errorf("%+v", s)
	}
	c.Close()
	wantComputed(t, c, Store, 1, 0, false)
}

func TestComputeLosesNoUpdateAndRunsOnce(t *testing.T) {
	const writers, each = 8, 10_000
	c := newCache(t, Config[string, int]{MaxCost: 10})
	runs := 0 // the race detector checks that they take turns
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for range each {
				c.Compute("k", func(n int, _ bool) (int, Op) { runs++; return n + 1, Store })
			}
		})
	}
	wg.Wait()
	if wantValue(t, c, "k", writers*each); runs != writers*each {
		t.Errorf("f ran %d times", runs)
	}
}

func TestComputeThatPanicsLeavesTheKeyUsable(t *testing.T) {
	c := newCache(t, Config[string, int]{MaxCost: 10})
	c.Set("k", 1, 0)
	func() {
		defer func() {
			if recover() != "boom" {
				t.Error("the panic did not reach the caller")
			}
		}()
		c.Compute("k", func(int, bool) (int, Op) { panic("boom") })
	}()
	wantValue(t, c, "k", 1)
	c.Compute("k", increment)
	wantValue(t, c, "k", 2)
}

func TestWriteDuringAComputeComesAfterIt(t *testing.T) {
	type cache = *Cache[string, int]
	for name, tc := range map[string]struct {
		write func(cache)
		want  int
		why   Cause
	}{
		"Set":        {func(c cache) { c.Set("k", 9, 0) }, 9, Replaced},
		"Del":        {func(c cache) { c.Del("k") }, 0, Deleted},
		"DeleteFunc": {func(c cache) { c.DeleteFunc(func(string) bool { return true }) }, 0, Deleted},
		"Clear":      {cache.Clear, 0, Cleared},
		"eviction":   {func(c cache) { c.UpdateMaxCost(0); c.UpdateMaxCost(10) }, 0, Evicted},
	} {
		for _, op := range []Op{Store, Remove} {
			var causes sync.Map
			c := newCache(t, Config[string, int]{MaxCost: 10, OnEvict: func(_ string, value int, why Cause) { causes.Store(value, why) }})
			c.Set("k", 1, 0)
			got, cached := c.Compute("k", func(n int, _ bool) (int, Op) { tc.write(c); return n + 1, op })
			c.Wait()
			if why, _ := causes.Load(2); op == Store && (got != 2 || !cached || why != tc.why) {
				t.Errorf("%s: Compute = %d, %v, and its value left as %v", name, got, cached, why)
			}
			if got, _ := c.Get("k"); got != tc.want {
				t.Errorf("%s during op %d: %d is cached", name, op, got)
			}
		}
	}
}

func TestDeleteFuncSeesAComputeOfANewKey(t *testing.T) {
	c := newCache(t, Config[string, int]{MaxCost: 10})
	c.Compute("k", func(int, bool) (int, Op) { c.DeleteFunc(func(string) bool { return true }); return 1, Store })
	wantMiss(t, c, "k")
}

func TestComputeFencesLoads(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		for _, op := range []Op{Store, Remove} {
			early, old := d.get("k"), d.next("k")
			want, _ := d.cache.Compute("k", func(int, bool) (int, Op) { return 2, op })
			old.answer(1)
			early.want(1, nil)
			if got, _ := d.cache.Get("k"); got != want {
				t.Errorf("op %d: the load stored %d", op, got)
			}
			d.cache.Del("k")
		}

		waiter, during := d.get("k"), d.next("k")
		d.cache.Compute("k", func(int, bool) (int, Op) {
			during.answer(1)
			wantMiss(t, d.cache, "k") // f was told that there is no value
			return 2, Store
		})
		waiter.want(1, nil)
		wantValue(t, d.cache, "k", 2)
	})
}

func TestComputeKeepsTheDeadlineAndCost(t *testing.T) {
	for _, idle := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			c := newCache(t, Config[string, int]{MaxCost: 10, TTL: time.Minute, IdleTTL: idle, StaleIfError: time.Hour})
			c.Set("k", 0, 7)
			var counts []int
			for range 5 {
				n, _ := c.Compute("k", increment)
				if counts = append(counts, n); n == 3 && c.Stats().Cost != 7 {
					t.Errorf("the cost is %d", c.Stats().Cost)
				}
				time.Sleep(20 * time.Second)
			}
			if !slices.Equal(counts, []int{1, 2, 3, 1, 2}) {
				t.Errorf("counts are %v", counts)
			}
		})
	}
}

func TestRefreshThatLandsDuringACompute(t *testing.T) {
	withDesk(t, Config[string, int]{RefreshAfter: time.Minute}, func(t *testing.T, d *desk) {
		for _, tc := range []struct {
			row  map[string]int
			op   Op
			want int
		}{{map[string]int{"k": 5}, Keep, 1}, {map[string]int{"k": 5}, Store, 2}, {nil, Store, 0}} {
			d.cache.Set("k", 1, 0)
			time.Sleep(time.Minute)
			d.cache.Get("k")
			refresh := d.nextRefresh("k")
			d.cache.Compute("k", func(n int, _ bool) (int, Op) { refresh.give(tc.row); return n + 1, tc.op })
			if got, _ := d.cache.Get("k"); got != tc.want {
				t.Errorf("%+v: %d is cached", tc, got)
			}
		}
	})
}

func TestComputeIsIdleFromItsEndAndKeepsTheLimitOfAFailedWrite(t *testing.T) {
	withDesk(t, Config[string, int]{IdleTTL: time.Hour, TTLFunc: minutes}, func(t *testing.T, d *desk) {
		d.cache.Compute("k", func(int, bool) (int, Op) { time.Sleep(2 * time.Hour); return 600, Store })
		wantTTL(t, d.cache, "k", time.Hour)

		_ = d.cache.Write(t.Context(), "k", func(context.Context) error { return errDown })
		d.get("k")
		d.next("k").answer(10)
		d.cache.Compute("k", increment)
		wantTTL(t, d.cache, "k", doubt.CommitGrace)
	})
}

func TestComputeThatAnEvictionOvertakesStillFences(t *testing.T) {
	withDesk(t, Config[string, int]{RefreshAfter: time.Minute}, func(_ *testing.T, d *desk) {
		d.cache.Set("k", 1, 0)
		time.Sleep(time.Minute)
		d.cache.Get("k")
		older := d.nextRefresh("k")
		d.cache.Compute("k", func(int, bool) (int, Op) {
			d.cache.UpdateMaxCost(0)
			d.cache.UpdateMaxCost(10)
			return 2, Store
		})
		late := d.get("k")
		d.next("k").answer(3)
		older.answer(1)
		late.want(3, nil)
	})
}
