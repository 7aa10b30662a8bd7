package cachefilter

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func names(n int) (keys []string) {
	for i := range n {
		keys = append(keys, strconv.Itoa(i))
	}
	return keys
}

func lengths(keys []string) map[string]int {
	values := make(map[string]int)
	for _, key := range keys {
		values[key] = len(key)
	}
	return values
}

func TestMaxBatchGathersConcurrentMisses(t *testing.T) {
	for _, latency := range []time.Duration{0, 5 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			c := newCache(t, Config[string, int]{MaxCost: 5000, MaxBatch: 100,
				LoadMany: func(_ context.Context, keys []string) (map[string]int, error) {
					if time.Sleep(latency); len(keys) > 100 {
						t.Errorf("a call of %d keys", len(keys))
					}
					return lengths(keys), nil
				}})
			start := make(chan struct{})
			var wg sync.WaitGroup
			for _, key := range names(2000) {
				wg.Go(func() {
					<-start
					if got, err := c.GetOrLoad(t.Context(), key); got != len(key) || err != nil {
						t.Errorf("GetOrLoad(%q) = %d, %v", key, got, err)
					}
				})
			}
			synctest.Wait()
			began := time.Now()
			close(start)
			wg.Wait()
			if calls, took := c.Stats().Loads, time.Since(began); calls > 40 || took > latency+time.Millisecond {
				t.Errorf("%d calls in %v", calls, took)
			}
		})
	}
}

func TestMaxBatchSendsALoneMissAtOnceAndSplitsALargeRequest(t *testing.T) {
	withDesk(t, Config[string, int]{MaxBatch: 2, MaxLoads: 1}, func(_ *testing.T, d *desk) {
		for _, key := range names(3) {
			get := d.get(key)
			d.next(key).answer(1)
			get.want(1, nil)
		}
		many := d.getMany("a", "b", "c", "d", "e")
		for _, keys := range [][]string{{"a", "b"}, {"c", "d"}, {"e"}} {
			d.next(keys...).give(lengths(keys))
		}
		many.wantAll(lengths([]string{"a", "b", "c", "d", "e"}), nil)
	}, "LoadMany")
}

func TestCallerWhoLeavesABatchTakesOnlyItsOwnKey(t *testing.T) {
	withDesk(t, Config[string, int]{MaxBatch: 10, MaxLoads: 1}, func(_ *testing.T, d *desk) {
		d.get("first")
		first := d.next("first")
		leaver, stayer := d.get("a"), d.get("b")
		leaver.cancel()
		leaver.want(0, context.Canceled)
		first.answer(1)
		time.Sleep(time.Millisecond)
		d.next("b").answer(2)
		stayer.want(2, nil)
	}, "LoadMany")
}

func TestDueKeysAreRefreshedInOneCallAndNoneStarves(t *testing.T) {
	keys := names(100)
	config := Config[string, int]{RefreshAfter: time.Minute, MaxLoads: 32}
	readAll := func(d *desk) {
		for _, key := range keys {
			d.cache.Set(key, 0, 0)
		}
		time.Sleep(time.Minute)
		for _, key := range keys {
			d.cache.Get(key)
		}
	}
	withDesk(t, config, func(t *testing.T, d *desk) {
		readAll(d)
		d.nextRefresh(keys...).give(lengths(keys))
		if wantValue(t, d.cache, "99", 2); d.cache.Stats().Refreshes != 100 {
			t.Errorf("%+v", d.cache.Stats())
		}
	}, "LoadMany")
	withDesk(t, config, func(t *testing.T, d *desk) {
		readAll(d)
		d.cache.UpdateMaxCost(101)
		miss := d.get("miss")
		if synctest.Wait(); len(d.calls) != 32 || d.cache.Stats().QueuedLoads != 69 {
			t.Errorf("%d calls; %+v", len(d.calls), d.cache.Stats())
		}
		for i := range 101 {
			if (<-d.calls).answer(7); i == 34 {
				miss.want(7, nil) // it did not wait for every refresh
			}
		}
		for _, key := range keys {
			wantValue(t, d.cache, key, 7)
		}
	}, "Load")
}

func TestRefreshHasItsOwnCallersValuesIfTheyArePassedOn(t *testing.T) {
	withDesk(t, Config[string, int]{RefreshAfter: time.Minute, LoadContext: passAll}, func(t *testing.T, d *desk) {
		d.cache.Set("a", 1, 0)
		d.cache.Set("b", 1, 0)
		time.Sleep(time.Minute)
		for _, key := range []string{"a", "b"} {
			ctx, cancel := context.WithCancel(context.WithValue(t.Context(), callerKey{}, key))
			_, _ = d.cache.GetOrLoad(ctx, key)
			cancel()
		}
		for range 2 {
			call := <-d.calls
			if len(call.keys) != 1 || call.ctx.Value(callerKey{}) != call.keys[0] || call.ctx.Err() != nil {
				t.Errorf("%q is loaded for %v: %v", call.keys, call.ctx.Value(callerKey{}), call.ctx.Err())
			}
			call.answer(2)
		}
	})
}

func TestSlowKeyDoesNotHideTheOthers(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(_ *testing.T, d *desk) {
		many := d.getMany("slow", "a", "bb")
		var slow *call
		for range 3 {
			if call := <-d.calls; call.keys[0] == "slow" {
				slow = call
			} else {
				call.give(lengths(call.keys))
			}
		}
		many.cancel()
		many.wantAll(map[string]int{"a": 1, "bb": 2}, context.Canceled)
		slow.answer(0)
	}, "Load")
}

func TestRowsThatComeWithAnErrorAreUsed(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Hour}, func(t *testing.T, d *desk) {
		many, a, b := d.getMany("a", "b"), d.get("a"), d.get("b")
		d.next("a", "b").end(func() (map[string]int, error) { return map[string]int{"a": 1}, errDown })
		many.wantAll(map[string]int{"a": 1}, errDown)
		a.want(1, nil)
		b.want(0, errDown)
		if s := d.cache.Stats(); s.Entries != 1 || s.Negatives != 0 || s.LoadFailures != 1 {
			t.Errorf("%+v", s)
		}
	}, "LoadMany")
}

func TestWaitForASlotIsBounded(t *testing.T) {
	withDesk(t, Config[string, int]{MaxLoads: 1}, func(_ *testing.T, d *desk) {
		d.get("hung")
		hung := d.next("hung")
		time.Sleep(time.Hour)
		queued := d.get("k")
		time.Sleep(defaultLoadTimeout)
		queued.want(0, context.DeadlineExceeded)
		hung.answer(1)
	})
}

func TestGetOrLoadFuncSharesFencesAndLimits(t *testing.T) {
	withDesk(t, Config[string, int]{MaxLoads: 1, RefreshAfter: time.Minute, MaxBatch: 10}, func(t *testing.T, d *desk) {
		getFunc := func(key string) *client {
			return d.start(func(ctx context.Context) (map[string]int, error) {
				value, err := d.cache.GetOrLoadFunc(ctx, key, func(ctx context.Context) (int, error) { return d.load(ctx, "func "+key) })
				return map[string]int{"": value}, err
			})
		}
		first, sharer, plain, queued := getFunc("a"), getFunc("a"), d.get("a"), getFunc("b")
		a := d.next("func a")
		d.wantNoCall()
		d.cache.Del("a")
		a.answer(1)
		d.next("func b").answer(2)
		for _, c := range []*client{first, sharer, plain} {
			c.want(1, nil)
		}
		queued.want(2, nil)
		wantMiss(t, d.cache, "a")

		time.Sleep(time.Minute)
		getFunc("b").want(2, nil)
		d.next("func b").answer(3)
		wantValue(t, d.cache, "b", 3)
	}, "LoadMany")

	c := newCache(t, Config[string, int]{MaxCost: 1})
	got, err := c.GetOrLoadFunc(t.Context(), "k", func(context.Context) (int, error) { return 1, nil })
	if _, nilErr := c.GetOrLoadFunc(t.Context(), "k", nil); got != 1 || err != nil || nilErr == nil {
		t.Errorf("with no Config.Load: %v, %v; with no function: %v", got, err, nilErr)
	}
}

// nestedCache has a loader that waits a second, and then asks for the keys that next names.
func nestedCache(t *testing.T, maxLoads int, next func(key string) []string) (c *Cache[string, int], most *atomic.Int32) {
	most = new(atomic.Int32)
	var busy atomic.Int32
	var mu sync.Mutex
	c = newCache(t, Config[string, int]{MaxCost: 1000, MaxLoads: maxLoads, Load: func(ctx context.Context, key string) (int, error) {
		mu.Lock()
		most.Store(max(most.Load(), busy.Add(1)))
		mu.Unlock()
		time.Sleep(time.Second)
		busy.Add(-1)
		values, err := c.GetOrLoadMany(ctx, next(key))
		return len(values), err
	}})
	return c, most
}

func TestLongQueueThatMovesDoesNotTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := nestedCache(t, 2, func(string) []string { return nil })
		if values, err := c.GetOrLoadMany(t.Context(), names(200)); len(values) != 200 || err != nil {
			t.Errorf("%d values, %v", len(values), err)
		}
	})
}

func TestMissDoesNotWaitForItsQueuedRefresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 100, MaxLoads: 1, RefreshAfter: time.Minute, TTL: time.Minute + time.Second,
			Load: func(context.Context, string) (int, error) { time.Sleep(time.Second); return 2, nil }})
		for _, key := range names(100) {
			c.Set(key, 1, 0)
		}
		time.Sleep(time.Minute)
		for _, key := range names(100) {
			c.Get(key)
		}
		time.Sleep(2 * time.Second)
		began := time.Now()
		if got, _ := c.GetOrLoad(t.Context(), "99"); got != 2 || time.Since(began) > 3*time.Second {
			t.Errorf("%d after %v", got, time.Since(began))
		}
	})
}

func TestReaderOfAReplacedValueStartsNoRefresh(t *testing.T) {
	withDesk(t, Config[string, int]{RefreshAfter: time.Minute}, func(_ *testing.T, d *desk) {
		c := d.cache
		c.Set("k", 1, 0)
		time.Sleep(time.Minute)
		seen := c.store.Lookup(c.store.Hash("k"), "k")
		c.Set("k", 2, 0)
		c.refresh(seen, c.clock.Now(), nil)
		time.Sleep(time.Second)
	})
}

func TestFewCallersInALoopStopWaitingForAFullBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const latency = 100 * time.Microsecond
		c := newCache(t, Config[string, int]{MaxCost: 5000, MaxBatch: 100,
			LoadMany: func(_ context.Context, keys []string) (map[string]int, error) {
				time.Sleep(latency)
				return lengths(keys), nil
			}})
		loop := func(callers, each int) (calls uint64, took time.Duration) {
			c.Clear()
			before, began := c.Stats().Loads, time.Now()
			var wg sync.WaitGroup
			for caller := range callers {
				wg.Go(func() {
					for i := range each {
						_, _ = c.GetOrLoad(t.Context(), strconv.Itoa(caller*each+i))
					}
				})
			}
			wg.Wait()
			return c.Stats().Loads - before, time.Since(began)
		}
		if calls, took := loop(4, 200); calls > 210 || took > 2*200*latency {
			t.Errorf("4 callers: %d calls in %v", calls, took)
		}
		if calls, _ := loop(2000, 1); calls > 40 {
			t.Errorf("a crowd after them: %d calls", calls)
		}
	})
}
