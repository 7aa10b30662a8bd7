package cachefilter

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

type stringStore = guardtest.Store[string, int]

func guarded(t *testing.T, s *stringStore, config Config[string, int]) *Cache[string, int] {
	t.Helper()
	config.MaxCost = 100
	config.Load = func(_ context.Context, key string) (int, error) {
		if value, ok := s.Get(key); ok {
			return value, nil
		}
		return 0, ErrNotFound
	}
	c := newCache(t, config)
	if err := c.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	return c
}

func wantLoaded(t *testing.T, c *Cache[string, int], key string, want int, wantErr error) {
	t.Helper()
	if got, err := c.GetOrLoad(t.Context(), key); got != want || !errors.Is(err, wantErr) {
		t.Fatalf("GetOrLoad(%q) = %v, %v; want %v, %v", key, got, err, want, wantErr)
	}
}

func TestRuledOutKeysCostNoLoadOrAllocation(t *testing.T) {
	var s stringStore
	for _, source := range []guard.Source[string]{&s, guard.SoleWriter(s.Keys)} {
		c := guarded(t, &s, Config[string, int]{Source: source, MaxLag: time.Hour, EventualAbsent: true})
		c.Set("only cached", 1, 0)
		wantLoaded(t, c, "only cached", 1, nil)

		ctx := t.Context()
		allocs := testing.AllocsPerRun(1000, func() {
			_, _ = c.GetOrLoad(ctx, "absent")
			_, _ = c.GetOrLoadMany(ctx, []string{"absent"})
		})
		wantLoaded(t, c, "absent", 0, ErrNotFound)
		values, err := c.GetOrLoadMany(ctx, []string{"absent", "only cached"})
		if stats := c.Stats(); allocs > 0 || stats.Loads > 0 || stats.Guard.Saved != 2004 || len(values) != 1 || err != nil {
			t.Errorf("%v allocations; %v, %v; %+v", allocs, values, err, stats)
		}
	}
}

func TestNegativeTTLAbsorbsAKeyThatTheGuardLetsThrough(t *testing.T) {
	var s stringStore
	s.Put("gone", 1)
	c := guarded(t, &s, Config[string, int]{Source: guard.SoleWriter(s.Keys), NegativeTTL: time.Hour})
	_ = c.Write(t.Context(), "gone", func(context.Context) error { s.Delete("gone"); return nil })
	for range 3 {
		wantLoaded(t, c, "gone", 0, ErrNotFound)
	}
	if loads := c.Stats().Loads; loads != 1 {
		t.Errorf("%d loads", loads)
	}
}

func TestWriteThatPanicsStillAdmitsAndInvalidates(t *testing.T) {
	var s stringStore
	c := guarded(t, &s, Config[string, int]{Source: guard.SoleWriter(s.Keys)})
	for value := range 2 {
		func() {
			defer func() { _ = recover() }()
			_ = c.Write(t.Context(), "k", func(context.Context) error { s.Put("k", value); panic("after the commit") })
		}()
		wantLoaded(t, c, "k", value, nil)
	}
}

func TestSilentFeedBoundsTheAgeOfValuesAndAbsences(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		s.Put("k", 1)
		c := guarded(t, &s, Config[string, int]{Source: &s, NegativeTTL: time.Hour})
		wantLoaded(t, c, "k", 1, nil)
		time.Sleep(time.Minute)
		wantValue(t, c, "k", 1)

		s.Silence(true)
		for value := 2; value < 4; value++ {
			s.Put("k", value)
			time.Sleep(guard.DefaultMaxLag)
			wantMiss(t, c, "k")
			wantLoaded(t, c, "k", value, nil)
			wantValue(t, c, "k", value)
		}
		wantLoaded(t, c, "new", 0, ErrNotFound)
		s.Put("new", 5)
		time.Sleep(guard.DefaultMaxLag)
		wantLoaded(t, c, "new", 5, nil)

		// The next feed knows nothing of a change made before it opened.
		s.Break()
		synctest.Wait()
		wantLoaded(t, c, "k", 3, nil)
		s.Put("k", 6)
		s.Silence(false)
		time.Sleep(time.Minute)
		wantLoaded(t, c, "k", 6, nil)
	})
}

func TestFeedFencesLoadsAndOldOnesAreNotJoined(t *testing.T) {
	var s *stringStore
	source := sourceFunc(func(ctx context.Context) (guard.Feed[string], error) { s = new(stringStore); return s.Open(ctx) })
	withDesk(t, Config[string, int]{Source: source}, func(t *testing.T, d *desk) {
		synctest.Wait()
		s.Put("k", 1)
		synctest.Wait()
		early, fenced := d.get("k"), d.next("k")
		s.Put("k", 2)
		synctest.Wait()
		fenced.answer(1)
		early.want(1, nil)
		wantMiss(t, d.cache, "k")

		s.Silence(true)
		early, slow := d.get("k"), d.next("k")
		time.Sleep(guard.DefaultMaxLag)
		late := d.get("k")
		d.next("k").answer(3)
		slow.answer(2)
		early.want(2, nil)
		late.want(3, nil)
		wantValue(t, d.cache, "k", 3)
	})
}

type sourceFunc func(context.Context) (guard.Feed[string], error)

func (f sourceFunc) Open(ctx context.Context) (guard.Feed[string], error) { return f(ctx) }

func TestOnEvictMaySync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		var c *Cache[string, int]
		synced := make(chan error, 1)
		c = guarded(t, &s, Config[string, int]{Source: &s, OnEvict: func(string, int, Cause) { synced <- c.Sync(t.Context()) }})
		c.Set("k", 1, 0)
		s.Put("k", 2)
		if err := <-synced; err != nil {
			t.Error(err)
		}
	})
}

func TestAuditFindsAWriteThatBypassedTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		var log logBuffer
		c := guarded(t, &s, Config[string, int]{Source: guard.SoleWriter(s.Keys), Audit: 1, Logger: log.logger()})
		wantLoaded(t, c, "absent", 0, ErrNotFound)
		s.Put("smuggled", 1)
		wantLoaded(t, c, "smuggled", 1, nil)
		synctest.Wait()
		if g := c.Stats().Guard; g.Audited != 2 || g.Wrong != 1 || g.Saved != 0 || g.State == guard.Trusted || log.String() == "" {
			t.Errorf("%+v; log %q", g, log.String())
		}
	})
}

// decorated hides both a source and its feed, and opens slowly.
type decorated struct{ guard.Source[string] }

func (d decorated) Open(ctx context.Context) (guard.Feed[string], error) {
	time.Sleep(time.Second)
	feed, err := d.Source.Open(ctx)
	return struct{ guard.Feed[string] }{feed}, err
}

func TestLateCommitIsSeenIfItsWriteFailedBeforeASoleWriterWasRecognised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		s.Put("k", 1)
		c := newCache(t, Config[string, int]{MaxCost: 100, Source: decorated{guard.SoleWriter(s.Keys)},
			Load: func(_ context.Context, key string) (int, error) { value, _ := s.Get(key); return value, nil }})
		_ = c.Write(t.Context(), "k", func(context.Context) error { return context.DeadlineExceeded })
		if err := c.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantLoaded(t, c, "k", 1, nil)
		s.Put("k", 2)
		time.Sleep(doubt.CommitGrace)
		wantLoaded(t, c, "k", 2, nil)
	})
}
