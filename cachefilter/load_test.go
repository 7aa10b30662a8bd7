package cachefilter

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

func TestCallersShareOneLoad(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		var callers []*client
		for range 1000 {
			callers = append(callers, d.get("k"))
		}
		time.Sleep(time.Second)
		d.next("k").answer(1)
		for _, c := range append(callers, d.get("k")) {
			c.want(1, nil)
		}
		if s := d.cache.Stats(); s.Loads != 1 || s.LoadFailures != 0 || s.LoadTime != time.Second {
			t.Errorf("%+v", s)
		}
	})
}

func TestWriteDuringALoadWins(t *testing.T) {
	for name, write := range map[string]func(*Cache[string, int]){
		"Set":   func(c *Cache[string, int]) { c.Set("k", 2, 0) },
		"Del":   func(c *Cache[string, int]) { c.Del("k") },
		"Clear": (*Cache[string, int]).Clear,
		"Write": func(c *Cache[string, int]) {
			_ = c.Write(context.Background(), "k", func(context.Context) error { return errDown })
		},
	} {
		for _, old := range []map[string]int{{"k": 1}, {}} {
			t.Run(fmt.Sprint(name, old), func(t *testing.T) {
				withDesk(t, Config[string, int]{NegativeTTL: time.Hour}, func(_ *testing.T, d *desk) {
					early, oldLoad := d.getMany("k"), d.next("k")
					write(d.cache)
					late := d.get("k")
					if name != "Set" {
						d.next("k").answer(2)
					}
					late.want(2, nil)
					oldLoad.give(old)
					early.wantAll(old, nil)
					d.get("k").want(2, nil)
				})
			})
		}
	}
}

func TestLoadOutlivesTheCallerWhoStartedIt(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		first, second, load := d.get("k"), d.get("k"), d.next("k")
		first.cancel()
		first.want(0, context.Canceled)
		if load.ctx.Err() != nil || load.ctx.Value(callerKey{}) != nil {
			t.Error("the load has the caller's cancellation, or its values")
		}
		load.answer(1)
		second.want(1, nil)
	})
}

func TestLoaderPanicReleasesTheWaiters(t *testing.T) {
	withDesk(t, Config[string, int]{MaxLoads: 1}, func(t *testing.T, d *desk) {
		first, second := d.get("k"), d.get("k")
		d.next("k").end(func() (map[string]int, error) { panic("boom") })
		for _, seen := range []any{first.panicked, second.err, d.log.String()} {
			if !strings.Contains(fmt.Sprint(seen), "boom") {
				t.Errorf("the panic is missing from %q", seen)
			}
		}
		third := d.get("k")
		d.next("k").end(func() (map[string]int, error) { runtime.Goexit(); return nil, nil })
		third.want(0, load.ErrLoaderExited)
		fourth := d.get("k")
		d.next("k").answer(1)
		fourth.want(1, nil)
	})
}

func TestErrorsAreNotRemembered(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Hour}, func(t *testing.T, d *desk) {
		d.cache.Set("cached", 5, 0)
		one, many := d.get("k"), d.getMany("cached", "k")
		d.next("k").fail(errDown)
		one.want(0, errDown)
		many.wantAll(map[string]int{"cached": 5}, errDown)
		again := d.get("k")
		d.next("k").answer(1)
		again.want(1, nil)
		if s := d.cache.Stats(); s.Loads != 2 || s.LoadFailures != 1 || d.log.String() != "" {
			t.Errorf("%+v; log %q", s, d.log.String())
		}
	})
}

func TestHungLoadHoldsUpNothingAndTimesOut(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		stuck, hung := d.get("stuck"), d.next("stuck")
		other := d.get("other")
		d.next("other").answer(1)
		other.want(1, nil)

		time.Sleep(defaultLoadTimeout)
		stuck.want(0, context.DeadlineExceeded)
		hung.answer(9)
		wantMiss(t, d.cache, "stuck")
		if s := d.cache.Stats(); s.LoadFailures != 1 || s.LoadTime != defaultLoadTimeout {
			t.Errorf("%+v", s)
		}
	})
}

func TestCloseEndsLoads(t *testing.T) {
	withDesk(t, Config[string, int]{MaxLoads: 1}, func(t *testing.T, d *desk) {
		running, queued, load := d.get("a"), d.get("b"), d.next("a")
		d.cache.Del("a") // a fenced load ends too
		closing := d.start(func(context.Context) (map[string]int, error) { d.cache.Close(); return nil, nil })
		running.want(0, ErrClosed)
		queued.want(0, ErrClosed)
		if load.ctx.Err() == nil || closing.done.Load() {
			t.Error("Close did not cancel the loader and wait for it")
		}
		load.answer(1)
		closing.wantAll(nil, nil)
		wantMiss(t, d.cache, "a")
	})
}

func TestBulkAndSingleLoadsAreShared(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Hour}, func(t *testing.T, d *desk) {
		d.cache.Set("cached", 1, 0)
		before, single := d.get("a"), d.next("a")
		many, bulk := d.getMany("cached", "a", "b", "none", "b", "fenced"), d.next("b", "none", "fenced")
		after := d.get("b")
		d.cache.Set("fenced", 9, 0)
		bulk.give(map[string]int{"b": 3, "fenced": 4, "unasked": 5})
		single.answer(2)

		before.want(2, nil)
		after.want(3, nil)
		many.wantAll(map[string]int{"cached": 1, "a": 2, "b": 3, "fenced": 4}, nil)
		d.getMany("none", "fenced").wantAll(map[string]int{"fenced": 9}, nil)
		wantMiss(t, d.cache, "unasked")
	}, "LoadMany")
}

func TestEachMethodPrefersItsOwnLoader(t *testing.T) {
	config := Config[int, string]{MaxCost: 10, Load: func(context.Context, int) (string, error) { return "one", nil }}
	got, err := newCache(t, config).GetOrLoadMany(t.Context(), []int{1, 2})
	if err != nil || got[1] != "one" || got[2] != "one" {
		t.Errorf("with Load alone: %v, %v", got, err)
	}
	config.LoadMany = func(_ context.Context, keys []int) (map[int]string, error) {
		return map[int]string{keys[0]: "many"}, nil
	}
	c := newCache(t, config)
	one, _ := c.GetOrLoad(t.Context(), 1)
	if many, _ := c.GetOrLoadMany(t.Context(), []int{2}); one != "one" || many[2] != "many" {
		t.Errorf("with both: %q and %v", one, many)
	}
	c = newCache(t, Config[int, string]{MaxCost: 10})
	_, oneErr := c.GetOrLoad(t.Context(), 1)
	if _, manyErr := c.GetOrLoadMany(t.Context(), []int{1}); !errors.Is(oneErr, errNoLoader) || !errors.Is(manyErr, errNoLoader) {
		t.Errorf("with neither: %v and %v", oneErr, manyErr)
	}
}

func TestMaxLoadsQueuesAndSkipsAbandonedLoads(t *testing.T) {
	withDesk(t, Config[string, int]{MaxLoads: 1}, func(_ *testing.T, d *desk) {
		first, load := d.get("a"), d.next("a")
		abandoned, leaver, stayer := d.get("b"), d.getMany("c", "d"), d.get("d")
		d.wantNoCall()
		abandoned.cancel()
		leaver.cancel()
		abandoned.want(0, context.Canceled)
		load.answer(1)
		first.want(1, nil)
		d.next("d").answer(4)
		stayer.want(4, nil)
	})
}

func TestAbsenceIsRememberedUntilItsTTLOrAWrite(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Minute, Metrics: true}, func(t *testing.T, d *desk) {
		for _, forget := range []func(){
			func() { time.Sleep(time.Minute) },
			func() { d.cache.SetWithTTL("k", 1, 0, 1); d.get("k").want(1, nil); time.Sleep(time.Nanosecond) },
			func() { d.cache.Del("k") },
			d.cache.Clear,
			func() { time.Sleep(time.Hour) },
		} {
			first := d.get("k")
			d.next("k").give(nil)
			first.want(0, ErrNotFound)
			d.get("k").want(0, ErrNotFound)
			if s := d.cache.Stats(); s.Entries != 0 || s.Negatives != 1 {
				t.Errorf("%+v", s)
			}
			forget()
		}
		if s := d.cache.Stats(); s.Negatives != 0 || s.NegativeHits != 5 || s.LoadFailures != 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestJunkKeysEvictNothingAndTakeBoundedMemory(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 100, NegativeTTL: time.Hour,
		LoadMany: func(context.Context, []int) (map[int]int, error) { return nil, nil }})
	setRange(c, -100, 0, 0)
	junk, before := 1_000_000, liveHeap()
	if testing.Short() {
		junk /= 10
	}
	keys := make([]int, 1000)
	for next := 0; next < junk; {
		for i := range keys {
			keys[i], next = next, next+1
		}
		if _, err := c.GetOrLoadMany(t.Context(), keys); err != nil {
			t.Fatal(err)
		}
	}
	if s, grew := c.Stats(), liveHeap()-before; s.Entries != 100 || s.Negatives != defaultMaxNegatives || grew > 10<<20 {
		t.Errorf("the heap grew by %d bytes; %+v", grew, s)
	}
}

func TestRefreshServesTheOldValueMeanwhile(t *testing.T) {
	config := Config[string, int]{TTL: time.Hour, RefreshAfter: time.Minute, LoadTimeout: time.Hour}
	withDesk(t, config, func(t *testing.T, d *desk) {
		readTwice := func(want int) {
			t.Helper()
			wantValue(t, d.cache, "k", want)
			d.get("k").want(want, nil)
		}
		d.cache.Set("k", 1, 0)
		readTwice(1)
		time.Sleep(time.Second)
		d.wantNoCall()

		time.Sleep(time.Minute)
		readTwice(1)
		slow := d.nextRefresh("k")
		time.Sleep(2 * time.Minute)
		readTwice(1)
		slow.fail(errDown)
		readTwice(1)
		time.Sleep(time.Second)
		d.wantNoCall()
		if !strings.Contains(d.log.String(), errDown.Error()) {
			t.Errorf("the failure is not in the log: %q", d.log.String())
		}

		time.Sleep(time.Minute)
		readTwice(1)
		d.nextRefresh("k").answer(2)
		if left, _ := d.cache.GetTTL("k"); left != time.Hour {
			t.Errorf("the new value has %v left", left)
		}

		time.Sleep(time.Minute)
		readTwice(2)
		overtaken := d.nextRefresh("k")
		d.cache.Set("k", 3, 0)
		overtaken.answer(0)

		time.Sleep(time.Minute)
		readTwice(3)
		d.nextRefresh("k").give(nil)
		wantMiss(t, d.cache, "k")
	})
}

func TestOnEvictMayLoadTheKeyThatALoadEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c *Cache[int, int]
		var reloaded atomic.Bool
		c = newCache(t, Config[int, int]{MaxCost: 1, MaxLoads: 1,
			Load: func(_ context.Context, key int) (int, error) { return key, nil },
			OnEvict: func(key, _ int, why Cause) {
				if why == Evicted && !reloaded.Swap(true) {
					if got, err := c.GetOrLoad(t.Context(), key); got != key || err != nil {
						t.Errorf("in OnEvict: %v, %v", got, err)
					}
				}
			}})
		_, _ = c.GetOrLoadMany(t.Context(), []int{1, 2})
		if c.Wait(); !reloaded.Load() {
			t.Error("nothing was evicted")
		}
	})
}

func TestLoadManyThatFailsWithNotFoundProvesNoAbsence(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Hour}, func(t *testing.T, d *desk) {
		many := d.getMany("none", "k")
		d.next("none", "k").fail(ErrNotFound)
		if many.err == nil || errors.Is(many.err, ErrNotFound) {
			t.Errorf("the error is %v", many.err)
		}
		one := d.get("k")
		d.next("k").fail(ErrNotFound)
		one.want(0, ErrNotFound)
	}, "LoadMany")
}

func TestRefreshKeepsAnEntrysOwnTTLAndCost(t *testing.T) {
	withDesk(t, Config[string, int]{RefreshAfter: time.Minute}, func(t *testing.T, d *desk) {
		d.cache.SetWithTTL("k", 1, 50, time.Hour)
		time.Sleep(time.Minute)
		wantValue(t, d.cache, "k", 1)
		d.nextRefresh("k").answer(2)
		wantValue(t, d.cache, "k", 2)
		if left, _ := d.cache.GetTTL("k"); left != time.Hour || d.cache.Stats().Cost != 50 {
			t.Errorf("%v left; %+v", left, d.cache.Stats())
		}
	})
}

func TestWaitingLoadsHaveNoGoroutine(t *testing.T) {
	var most atomic.Int64
	c := newCache(t, Config[int, int]{MaxCost: 10, MaxLoads: 1, Load: func(context.Context, int) (int, error) {
		most.Store(max(most.Load(), int64(runtime.NumGoroutine())))
		return 0, ErrNotFound
	}})
	keys := make([]int, 5000)
	for i := range keys {
		keys[i] = i
	}
	if _, err := c.GetOrLoadMany(t.Context(), keys); err != nil || most.Load() > 500 {
		t.Errorf("%v, with %d goroutines", err, most.Load())
	}
}

func TestBulkReadCountsEachKeyAndServesNoValueLate(t *testing.T) {
	withDesk(t, Config[string, int]{TTL: time.Minute, Metrics: true}, func(t *testing.T, d *desk) {
		keys := names(store.BatchSize + 10)
		for _, key := range keys {
			d.cache.Set(key, len(key), 0)
		}
		d.cache.SetWithTTL(keys[store.BatchSize], 0, 0, time.Second)
		time.Sleep(time.Second)
		many := d.getMany(keys...)
		d.next(keys[store.BatchSize]).answer(len(keys[store.BatchSize]))
		many.wantAll(lengths(keys), nil)
		if s := d.cache.Stats(); s.Hits != uint64(len(keys)-1) || s.Misses != 1 {
			t.Errorf("%+v", s)
		}
	})
}
