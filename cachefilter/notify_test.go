package cachefilter

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func TestSlowOnEvictSlowsWritersAndStartsNoCrowd(t *testing.T) {
	for name, write := range map[string]func(*Cache[int, int], int){
		"Set":       func(c *Cache[int, int], key int) { c.Set(key, 1, 0) },
		"GetOrLoad": func(c *Cache[int, int], key int) { _, _ = c.GetOrLoad(context.Background(), key) },
	} {
		synctest.Test(t, func(t *testing.T) {
			const size, writes = 100, 4 * maxBacklog
			var delivered atomic.Int64
			c := newCache(t, Config[int, int]{MaxCost: size,
				OnEvict: func(int, int, Cause) { time.Sleep(time.Millisecond); delivered.Add(1) },
				Load:    func(context.Context, int) (int, error) { return 1, nil }})
			before := runtime.NumGoroutine()
			for key := range writes {
				write(c, key)
				if backlog, more := int64(key)-size-delivered.Load(), runtime.NumGoroutine()-before; backlog > maxBacklog+10 || more > 100 {
					t.Fatalf("%s: %d values wait for OnEvict, and there are %d more goroutines", name, backlog, more)
				}
			}
			if c.Close(); delivered.Load() != writes {
				t.Errorf("%s: %d calls", name, delivered.Load())
			}
		})
	}
}

func TestLeaseDoesNotDependOnOnEvict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		release := make(chan struct{})
		defer close(release)
		c := newCache(t, Config[string, int]{MaxCost: 5000, Source: &s, OnEvict: func(string, int, Cause) { <-release }})
		if err := c.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		keys := names(3 * maxBacklog)
		for _, key := range keys {
			c.Set(key, 1, 0)
		}
		for _, key := range keys {
			s.Put(key, 2)
		}
		time.Sleep(time.Minute)
		if stats := c.Stats(); stats.Guard.State != guard.Trusted || stats.Entries != 0 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestOnEvictThatPanicsIsLoggedAndLosesNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBuffer
		var calls atomic.Int64
		c := newCache(t, Config[int, int]{MaxCost: 10, Logger: log.logger(), OnEvict: func(_, _ int, why Cause) {
			if calls.Add(1); why == Expired {
				runtime.Goexit()
			}
			panic("boom")
		}})
		c.SetWithTTL(-1, 0, 0, time.Second)
		c.SetWithTTL(-2, 0, 0, time.Second)
		time.Sleep(time.Minute)
		setRange(c, 0, 20, 0)
		c.Set(19, 0, 0)
		c.Del(19)
		c.Close()
		if text := log.String(); calls.Load() != 23 || strings.Count(text, "panic=boom") != 21 || !strings.Contains(text, "notify_test.go") {
			t.Errorf("%d calls; log:\n%s", calls.Load(), text)
		}
	})
}

func TestReadKeepsItsDeadlineAndRunsNoOnEvictBehindABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		usersLock := make(chan struct{})
		defer close(usersLock)
		c := newCache(t, Config[int, int]{MaxCost: 10, OnEvict: func(int, int, Cause) { <-usersLock },
			Load: func(context.Context, int) (int, error) { return 1, nil }})
		c.UpdateMaxCost(2 * maxBacklog)
		setRange(c, 0, 2*maxBacklog, 0)
		c.UpdateMaxCost(10)
		for key, patience := range []time.Duration{time.Millisecond, time.Hour} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			began := time.Now()
			if _, err := c.GetOrLoad(ctx, -1-key); err != nil || time.Since(began) != min(patience, maxReadDelay) {
				t.Errorf("%v after %v", err, time.Since(began))
			}
			cancel()
		}
	})
}

func TestLoadEndsWhileItsCallerHoldsTheLockThatOnEvictTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slowQuery = 200 * time.Millisecond
		usersLock := make(chan struct{})
		c := newCache(t, Config[int, int]{MaxCost: 100, OnEvict: func(int, int, Cause) { <-usersLock },
			Load: func(_ context.Context, key int) (int, error) {
				if key < 0 {
					time.Sleep(slowQuery)
				}
				return key, nil
			}})
		var others sync.WaitGroup
		defer others.Wait()
		defer close(usersLock)
		for key := range 2000 {
			others.Go(func() {
				time.Sleep(time.Duration(key) * 100 * time.Microsecond)
				_, _ = c.GetOrLoad(t.Context(), key)
			})
		}
		began := time.Now()
		if _, err := c.GetOrLoad(t.Context(), -1); err != nil || time.Since(began) != slowQuery+maxReadDelay {
			t.Errorf("%v after %v", err, time.Since(began))
		}
		if n := c.notifier.helpers.Load(); n <= maxLateHelpers {
			t.Errorf("only %d helpers", n)
		}
	})
}

func TestValuesThatComeTooLateDoNotOutrunOnEvict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxCost, small, large = 2 << 20, 1 << 10, 100 << 10
		var waiting atomic.Int64
		c := newCache(t, Config[int, int]{MaxCost: maxCost, MaxLoads: 8, LoadTimeout: time.Millisecond,
			Cost:    func(_, value int) int64 { return int64(value) },
			OnEvict: func(_, value int, _ Cause) { time.Sleep(time.Millisecond); waiting.Add(-int64(value)) },
			Load: func(context.Context, int) (int, error) {
				time.Sleep(1100 * time.Microsecond)
				waiting.Add(large)
				return large, nil
			}})
		for key := range maxCost / small {
			c.Set(-1-key, small, 0)
		}
		waiting.Add(maxCost)
		c.UpdateMaxCost(0)
		c.UpdateMaxCost(maxCost)
		var callers sync.WaitGroup
		defer callers.Wait()
		for key := range 2000 {
			callers.Go(func() { _, _ = c.GetOrLoad(t.Context(), key) })
			if time.Sleep(250 * time.Microsecond); waiting.Load() > 2*maxCost {
				t.Fatalf("%d of cost wait for OnEvict", waiting.Load())
			}
		}
	})
}
