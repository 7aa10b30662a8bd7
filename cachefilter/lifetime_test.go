package cachefilter

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

func wantTTL(t *testing.T, c *Cache[string, int], key string, want time.Duration) {
	t.Helper()
	if got, ok := c.GetTTL(key); got != want || !ok {
		t.Fatalf("GetTTL(%q) = %v, %v; want %v", key, got, ok, want)
	}
}

func minutes(_ string, n int) time.Duration { return time.Duration(n) * time.Minute }

func TestTTLFuncAppliesToEveryWayOfStoring(t *testing.T) {
	config := Config[string, int]{TTLFunc: minutes, TTL: time.Hour, RefreshAfter: time.Minute}
	withDesk(t, config, func(t *testing.T, d *desk) {
		c := d.cache
		store := map[string]func(int){
			"Set":     func(n int) { c.Set("k", n, 0) },
			"Compute": func(n int) { c.Compute("k", func(int, bool) (int, Op) { return n, Store }) },
			"load":    func(n int) { c.Del("k"); get := d.get("k"); d.next("k").answer(n); get.want(n, nil) },
			"refresh": func(n int) { time.Sleep(time.Minute); c.Get("k"); d.nextRefresh("k").answer(n) },
		}
		for _, store := range store {
			c.SetWithTTL("k", 1, 0, 9*time.Hour)
			wantTTL(t, c, "k", 9*time.Hour)
			store(5)
			wantTTL(t, c, "k", 5*time.Minute)
			store(500)
			wantTTL(t, c, "k", time.Hour)
			store(0)
			wantMiss(t, c, "k")
		}
		if c.Set("k", -1, 0) || c.Stats().Refusals != 5 {
			t.Errorf("%+v", c.Stats())
		}
	})
}

func TestIdleTTLSlidesUntilTheTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 10, IdleTTL: time.Minute, TTL: time.Hour})
		for _, key := range []string{"read", "written", "computed", "peeked"} {
			c.Set(key, 1, 0)
		}
		for i := range 60 {
			time.Sleep(time.Minute - 1)
			wantValue(t, c, "read", 1)
			c.Set("written", 1, 0)
			if _, ok := c.Compute("computed", func(int, bool) (int, Op) { return 0, Keep }); !ok {
				t.Fatal("Compute is no use of a value")
			}
			if _, ok := c.GetTTL("peeked"); ok != (i == 0) {
				t.Fatalf("after %d minutes, GetTTL = %v", i, ok)
			}
		}
		wantTTL(t, c, "read", 60)
		wantTTL(t, c, "written", time.Minute)
		time.Sleep(time.Minute)
		wantMiss(t, c, "read")
		wantMiss(t, c, "written")
		time.Sleep(time.Second)
		if s := c.Stats(); s.Entries != 0 || s.Expirations != 4 {
			t.Errorf("%+v", s)
		}
	})
}

func TestHotIdleEntryIsWrittenOnceATick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 10, IdleTTL: time.Hour})
		c.Set("k", 1, 0)
		stamps := map[int64]bool{}
		for range 1000 {
			time.Sleep(10 * time.Microsecond)
			c.Get("k")
			stamps[c.store.Lookup(c.store.Hash("k"), "k").Timers().UsedAt.Load()] = true
		}
		if len(stamps) < 19 || len(stamps) > 21 {
			t.Errorf("%d writes in 10 ms", len(stamps))
		}
	})
}

func TestStaleIfErrorServesOnlyWhatRanOutLately(t *testing.T) {
	config := Config[string, int]{TTL: time.Minute, StaleIfError: time.Hour, LoadTimeout: time.Second}
	withDesk(t, config, func(t *testing.T, d *desk) {
		failing := func(want int, err error) {
			t.Helper()
			get := d.get("k")
			d.next("k").fail(errDown)
			get.want(want, err)
		}
		expired := func() { d.cache.Set("k", 1, 3); time.Sleep(2 * time.Minute); d.cache.Wait() }

		expired()
		wantMiss(t, d.cache, "k")
		failing(1, nil)
		many := d.getMany("k")
		d.next("k").fail(errDown)
		many.wantAll(map[string]int{"k": 1}, nil)

		timesOut, cancels, hung := d.get("k"), d.get("k"), d.next("k")
		hurried := d.start(func(ctx context.Context) (map[string]int, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
			defer cancel()
			return d.cache.GetOrLoadMany(ctx, []string{"k"})
		})
		cancels.cancel()
		cancels.want(0, context.Canceled)
		time.Sleep(time.Millisecond)
		hurried.wantAll(map[string]int{"k": 1}, nil)
		time.Sleep(time.Second)
		timesOut.want(1, nil)
		hung.fail(errDown)
		if s := d.cache.Stats(); s.StaleAnswers != 4 || s.Cost != 3 {
			t.Errorf("%+v", s)
		}

		for _, end := range []func(){
			func() { time.Sleep(time.Hour - time.Minute) },
			func() { d.cache.Del("k") },
			func() { d.cache.Set("k", 2, -1) },
			d.cache.Clear,
			func() { get := d.get("k"); d.next("k").give(nil); get.want(0, ErrNotFound) },
		} {
			expired()
			end()
			failing(0, errDown)
		}

		expired()
		get, load := d.get("k"), d.next("k")
		d.cache.Del("k")
		load.fail(errDown)
		get.want(0, errDown)

		expired()
		if time.Sleep(time.Hour); d.cache.Len() != 0 {
			t.Error("a value was kept past StaleIfError")
		}
	})
}

func TestStaleIfErrorCoversASilentFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		var log logBuffer
		s.Put("k", 1)
		c := newCache(t, Config[string, int]{MaxCost: 10, Source: &s, StaleIfError: time.Minute, Logger: log.logger(),
			Load: func(context.Context, string) (int, error) { return 0, errDown }})
		if err := c.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		c.Set("k", 1, 0)
		time.Sleep(time.Hour)
		s.Silence(true)
		time.Sleep(time.Minute)
		wantMiss(t, c, "k")
		wantLoaded(t, c, "k", 1, nil)
		time.Sleep(guard.DefaultMaxLag)
		wantLoaded(t, c, "k", 0, errDown)
	})
}

func TestWhatIsLoadedAfterAFailedWriteEndsWithItsGrace(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Hour}, func(t *testing.T, d *desk) {
		for _, old := range []map[string]int{{"k": 1}, nil} {
			_ = d.cache.Write(t.Context(), "k", func(context.Context) error { return context.DeadlineExceeded })
			time.Sleep(doubt.CommitGrace / 2)
			first := d.getMany("k")
			d.next("k").give(old)
			first.wantAll(old, nil)
			d.getMany("k").wantAll(old, nil)

			time.Sleep(doubt.CommitGrace / 2)
			second := d.get("k")
			d.next("k").answer(2)
			second.want(2, nil)
			wantTTL(t, d.cache, "k", 0)
		}

		_ = d.cache.Write(t.Context(), "k", func(context.Context) error { return errDown })
		time.Sleep(doubt.CommitGrace - time.Second)
		d.get("k")
		straddling := d.next("k")
		time.Sleep(2 * time.Second)
		_ = d.cache.Write(t.Context(), "other", func(context.Context) error { return errDown })
		straddling.answer(1)
		wantMiss(t, d.cache, "k")
	})
}

// A reader finds an entry that a silent feed no longer covers. While it compares
// the key, which is long enough for that to take a while, the feed removes the
// entry and renews its lease. That lease must not count for the entry.
func TestRenewedLeaseDoesNotCoverAValueThatTheFeedRemoved(t *testing.T) {
	key := strings.Repeat("k", 4<<20)
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		var log logBuffer
		c := guarded(t, &s, Config[string, int]{Source: &s, Logger: log.logger()})
		for round := range 30 {
			c.Set(key, 1, 0)
			s.Silence(true)
			s.Put(key, 2)
			time.Sleep(guard.DefaultMaxLag)

			var synced atomic.Bool
			var reader sync.WaitGroup
			reading := make(chan struct{})
			reader.Go(func() {
				for close(reading); !synced.Load(); {
					var ok bool
					if round%2 == 0 {
						_, ok = c.Get(key)
					} else {
						_, ok = c.GetTTL(key)
					}
					if ok {
						t.Error("a value was served that was replaced MaxLag ago")
					}
				}
			})
			<-reading
			s.Silence(false)
			if err := c.Sync(t.Context()); err != nil {
				t.Error(err)
			}
			synced.Store(true)
			reader.Wait()
		}
	})
}

func TestLoadedValueIsAsOldAsItsLoad(t *testing.T) {
	var s stringStore
	withDesk(t, Config[string, int]{Source: &s}, func(t *testing.T, d *desk) {
		synctest.Wait()
		s.Silence(true)
		defer s.Silence(false)
		time.Sleep(time.Minute)
		d.get("k")
		slow := d.next("k")
		time.Sleep(guard.DefaultMaxLag - 1)
		slow.answer(1)
		wantValue(t, d.cache, "k", 1)
		time.Sleep(time.Nanosecond)
		wantMiss(t, d.cache, "k")
	}, "Load")
}
