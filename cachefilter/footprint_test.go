package cachefilter

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestSmallCacheIsSmallAndHasNoGoroutineWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const caches = 200 // so that what the runtime allocates once counts for little
		heap, goroutines := liveHeap(), runtime.NumGoroutine()
		for range caches {
			c := newCache(t, Config[int, int]{MaxCost: 100, TTL: time.Hour, Metrics: true, OnEvict: func(int, int, Cause) {},
				Load: func(context.Context, int) (int, error) { return 1, nil }})
			for key := range 1000 {
				_, _ = c.GetOrLoad(t.Context(), key%300)
			}
		}
		time.Sleep(time.Second)
		each, more := (liveHeap()-heap)/caches, runtime.NumGoroutine()-goroutines
		if t.Logf("%d bytes each", each); each > 30_000 || more > 5 {
			t.Errorf("%d more goroutines", more)
		}
	})
}

func TestMemoryIsGivenBackWhenEntriesGo(t *testing.T) {
	const entries = 60_000
	for name, empty := range map[string]func(*Cache[int, int]){
		"DeleteFunc": func(c *Cache[int, int]) { c.DeleteFunc(func(int) bool { return true }) },
		"Clear":      (*Cache[int, int]).Clear,
		"expiry":     func(*Cache[int, int]) { time.Sleep(time.Hour) },
	} {
		synctest.Test(t, func(t *testing.T) {
			before := liveHeap()
			c := newCache(t, Config[int, int]{MaxCost: entries, TTL: time.Hour})
			for key := range entries * 3 / 2 {
				c.Set(key, key, 0)
				if c.Get(key); key%200 == 0 {
					c.Wait()
				}
			}
			full := liveHeap() - before
			empty(c)
			time.Sleep(time.Second)
			if left := liveHeap() - before; c.Len() != 0 || left > full/10 {
				t.Errorf("%s: %d of %d bytes stay, for %d entries", name, left, full, c.Len())
			}
		})
	}
}

func TestSettingAndDeletingInACacheWithRoomKeepsMemoryFlat(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 1 << 30})
	before := liveHeap()
	for key := range 200_000 {
		c.Set(key%100, key, 0)
		c.Del((key + 50) % 100)
	}
	wantAtRest(t, c)
	if grew := liveHeap() - before; grew > 200<<10 || c.Stats().Evictions > 0 {
		t.Errorf("the heap grew by %d bytes; %+v", grew, c.Stats())
	}
}

func TestLargeValueDisplacesEntriesInUseOnlyWhenAskedForAgain(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 1000})
	setRange(c, 0, 1000, 1)
	for key := range 3000 {
		c.Get(key % 1000)
	}
	if stored := c.Set(-1, 0, 500); stored {
		t.Error("it was stored at once")
	}
	if c.Wait(); c.Len() != 1000 || c.Stats().Refusals != 1 {
		t.Errorf("%+v", c.Stats())
	}
	wantMiss(t, c, -1)
	c.Set(-1, 7, 500)
	wantAtRest(t, c)
	wantValue(t, c, -1, 7)
}

func TestCacheThatNeverPassesItsBudgetNeverEvicts(t *testing.T) {
	const size = 20_000
	c := newCache(t, Config[int, int]{MaxCost: size})
	for key := range 5 * size {
		c.Del(key - size)
		c.Set(key, key, 0)
	}
	if wantAtRest(t, c); c.Len() != size || c.Stats().Evictions > 0 {
		t.Errorf("%+v", c.Stats())
	}
}
