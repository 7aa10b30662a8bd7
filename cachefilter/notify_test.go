package cachefilter

import (
	"context"
	"runtime"
	"strings"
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
