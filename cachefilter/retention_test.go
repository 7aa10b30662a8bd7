package cachefilter

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

// These tests hold that the cache keeps nothing that it does not need, and loses
// nothing that OnEvict must free.

type exit struct {
	value int
	why   Cause
}

type exits struct {
	mu   sync.Mutex
	seen []exit
}

func (e *exits) add(_ string, value int, why Cause) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.seen = append(e.seen, exit{value, why})
}

// want checks the exits since the last call, in any order.
func (e *exits) want(t *testing.T, want ...exit) {
	t.Helper()
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.SortFunc(e.seen, func(a, b exit) int { return a.value - b.value }); !slices.Equal(e.seen, want) {
		t.Errorf("OnEvict got %v, want %v", e.seen, want)
	}
	e.seen = nil
}

func TestLoadedValueReachesACallerOrTheCacheOrOnEvict(t *testing.T) {
	var got exits
	withDesk(t, Config[string, int]{RefreshAfter: time.Minute, OnEvict: got.add}, func(t *testing.T, d *desk) {
		d.cache.Set("k", 1, 0)
		time.Sleep(time.Minute)
		d.cache.Get("k")
		refresh := d.nextRefresh("k")
		d.cache.Del("k")
		refresh.answer(2)
		got.want(t, exit{1, Deleted}, exit{2, Deleted})

		stayer := d.get("k")
		d.cache.Del("k")
		d.next("k").answer(3)
		stayer.want(3, nil)
		got.want(t)

		d.get("k").cancel()
		d.cache.Clear()
		d.next("k").answer(4)
		got.want(t, exit{4, Cleared})

		d.get("k")
		time.Sleep(defaultLoadTimeout + time.Second)
		d.next("k").answer(5)
		got.want(t, exit{5, Expired})

		d.get("prompt")
		prompt := d.next("prompt")
		d.get("hung")
		go d.cache.Close()
		synctest.Wait()
		prompt.answer(6)
		got.want(t, exit{6, Cleared})
		d.cache.Close()
		d.next("hung").answer(7)
		got.want(t) // Close has returned
	})
}

func TestQueuedRefreshEndsWithItsValue(t *testing.T) {
	for name, remove := range map[string]func(*Cache[string, int]){
		"Set":    func(c *Cache[string, int]) { c.Set("k", 2, 0) },
		"Del":    func(c *Cache[string, int]) { c.Del("k") },
		"Clear":  (*Cache[string, int]).Clear,
		"evict":  func(c *Cache[string, int]) { c.UpdateMaxCost(0) },
		"expire": func(*Cache[string, int]) { time.Sleep(2 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			config := Config[string, int]{MaxLoads: 1, TTL: 2 * time.Minute, RefreshAfter: time.Minute, LoadTimeout: time.Hour}
			withDesk(t, config, func(t *testing.T, d *desk) {
				d.get("busy")
				busy := d.next("busy")
				d.cache.Set("k", 1, 0)
				time.Sleep(time.Minute)
				d.cache.Get("k")
				before := d.cache.Stats().QueuedLoads
				if remove(d.cache); before != 1 || d.cache.Stats().QueuedLoads != 0 {
					t.Errorf("%d refreshes were queued, and %d are", before, d.cache.Stats().QueuedLoads)
				}
				busy.answer(0)
				time.Sleep(time.Second)
			})
		})
	}
}

type blob [1 << 10]byte

func wantFreed(t *testing.T, what string, p weak.Pointer[blob]) {
	t.Helper()
	if runtime.GC(); p.Value() != nil {
		t.Errorf("%s is still alive", what)
	}
}

func TestHungLoadHoldsNoCallerAndNoOldValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		c := newCache(t, Config[string, *blob]{MaxCost: 10, RefreshAfter: time.Second,
			Load: func(context.Context, string) (*blob, error) { <-release; return nil, errDown }})
		for range 2 { // the one who starts the load, and one who joins it
			carried := new(blob)
			ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), callerKey{}, carried), time.Millisecond)
			p := weak.Make(carried)
			_, _ = c.GetOrLoad(ctx, "hung")
			cancel()
			wantFreed(t, "the context of a caller who left", p)
		}

		old := new(blob)
		p := weak.Make(old)
		c.Set("k", old, 0)
		time.Sleep(time.Second)
		c.Get("k")
		synctest.Wait()
		c.Del("k")
		wantFreed(t, "a deleted value whose refresh hangs", p)
	})
}

func TestKeysThatDeleteFuncGivesKeepNoValueAlive(t *testing.T) {
	c := newCache(t, Config[string, *blob]{MaxCost: 10})
	value := new(blob)
	p := weak.Make(value)
	c.Set("k", value, 0)
	var kept []string
	c.DeleteFunc(func(key string) bool { kept = append(kept, key); return true })
	wantFreed(t, "the deleted value", p)
	runtime.KeepAlive(kept)
}

func TestBacklogOfOnEvictIsBoundedByCost(t *testing.T) {
	const maxCost, small, large = 2 << 20, 1 << 10, 100 << 10
	for name, write := range map[string]func(*Cache[int, int], int){
		"Set":       func(c *Cache[int, int], key int) { c.Set(key, large, 0) },
		"GetOrLoad": func(c *Cache[int, int], key int) { _, _ = c.GetOrLoad(context.Background(), key) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var delivered atomic.Uint64
			c := newCache(t, Config[int, int]{MaxCost: maxCost,
				Cost:    func(_, value int) int64 { return int64(value) },
				OnEvict: func(_, value int, _ Cause) { time.Sleep(time.Millisecond); delivered.Add(uint64(value)) },
				Load:    func(context.Context, int) (int, error) { return large, nil }})
			for key := range maxCost / small {
				c.Set(-1-key, small, 0)
			}
			c.UpdateMaxCost(0)
			c.UpdateMaxCost(maxCost)
			var writers sync.WaitGroup
			for writer := range 8 {
				writers.Go(func() {
					for i := range 200 {
						write(c, 8*i+writer)
						if s := c.Stats(); int64(s.CostEvicted-delivered.Load()) > 2*maxCost {
							t.Errorf("%s: %d of cost wait for OnEvict", name, s.CostEvicted-delivered.Load())
							return
						}
					}
				})
			}
			if writers.Wait(); c.Stats().CostEvicted < 20*maxCost && !t.Failed() {
				t.Errorf("%s: too little was evicted to tell", name)
			}
		})
	}
}

func TestOnEvictThatEndsItsGoroutineLosesNoValue(t *testing.T) {
	for _, empty := range []func(*Cache[int, int]){(*Cache[int, int]).Clear, (*Cache[int, int]).Close} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			c := newCache(t, Config[int, int]{MaxCost: 100, OnEvict: func(int, int, Cause) { calls.Add(1); runtime.Goexit() }})
			setRange(c, 0, 10, 0)
			go empty(c)
			synctest.Wait()
			if c.Close(); calls.Load() != 10 {
				t.Errorf("%d calls", calls.Load())
			}
		})
	}
}

func TestWaitsForTheUsersCodeLetABubblesTimePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[int, int]{MaxCost: 10, OnEvict: func(int, int, Cause) { time.Sleep(time.Second) }})
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				c.Compute(1, func(n int, _ bool) (int, Op) { time.Sleep(time.Second); return n + 1, Store })
			})
		}
		callers.Wait()
		wantValue(t, c, 1, 3)
		callers.Go(c.Close)
		callers.Go(c.Close)
		callers.Wait()
	})
}

func TestExpiredValueLeavesAsExpiredOnEveryPath(t *testing.T) {
	for name, remove := range map[string]func(*Cache[string, int]){
		"Del":   func(c *Cache[string, int]) { c.Del("k") },
		"Clear": (*Cache[string, int]).Clear,
		"Close": (*Cache[string, int]).Close,
		"evict": func(c *Cache[string, int]) { c.UpdateMaxCost(0) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var got exits
			c := newCache(t, Config[string, int]{MaxCost: 10, TTL: time.Second, StaleIfError: time.Hour, OnEvict: got.add})
			c.Set("k", 1, 0)
			time.Sleep(time.Minute)
			remove(c)
			got.want(t, exit{1, Expired})
			if s := c.Stats(); s.Expirations != 1 || s.Clearances+s.Evictions+s.Deletions != 0 {
				t.Errorf("%s: %+v", name, s)
			}
		})
	}
}
