package cachefilter

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

var quiet = slog.New(slog.DiscardHandler)

func mustSync(t *testing.T, c *Cache[string, int]) {
	t.Helper()
	if err := c.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestValueGivenSoonAfterAChangeEndsWithinMaxLagOfIt(t *testing.T) {
	const maxLag = guard.DefaultMaxLag
	for name, give := range map[string]func(*Cache[string, int]){
		"Set":        func(c *Cache[string, int]) { c.Set("k", 1, 0) },
		"SetWithTTL": func(c *Cache[string, int]) { c.SetWithTTL("k", 1, 0, time.Hour) },
		"Compute":    func(c *Cache[string, int]) { c.Compute("k", func(int, bool) (int, Op) { return 1, Store }) },
	} {
		for how, hinder := range map[string]func(*stringStore){
			"promptly":             func(s *stringStore) { s.Silence(false) },
			"late":                 func(s *stringStore) { time.Sleep(maxLag / 2); s.Silence(false) },
			"not, and starts over": func(s *stringStore) { s.Break(); s.Silence(false) },
			"never":                func(*stringStore) { time.Sleep(maxLag / 2) },
			"before another":       func(s *stringStore) { s.Silence(false); time.Sleep(maxLag / 2); s.Put("k", 2) },
		} {
			t.Run(name+", the feed brings it "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var s stringStore
					c := guarded(t, &s, Config[string, int]{Source: &s, Logger: quiet})
					time.Sleep(time.Minute)
					s.Silence(true)
					s.Put("k", 2)
					changed := time.Now()
					if hinder(&s); how != "never" {
						mustSync(t, c)
					}
					give(c)
					wantValue(t, c, "k", 1)
					time.Sleep(time.Until(changed.Add(maxLag)))
					wantLoaded(t, c, "k", 2, nil)

					s.Silence(false)
					time.Sleep(2 * maxLag)
					give(c)
					time.Sleep(time.Minute)
					wantValue(t, c, "k", 1)
				})
			})
		}
	}
}

func TestWarmingAfterReadyLastsBesideChangesToOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		c := guarded(t, &s, Config[string, int]{Source: &s})
		for _, key := range names(10_000) {
			s.Put("busy "+key, 1)
		}
		mustSync(t, c)
		for _, key := range names(100) {
			c.Set(key, 1, 0)
		}
		if time.Sleep(time.Hour); c.Len() != 100 {
			t.Errorf("%d of 100 are left", c.Len())
		}
	})
}

func TestMemoryOfChangesIsBoundedAndFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[int, int]{MaxCost: 100, ReplicaLag: time.Second, Load: func(context.Context, int) (int, error) { return 1, nil }})
		before := liveHeap()
		for key := range 2 * doubt.MaxKeys {
			c.Changed(key)
		}
		during := liveHeap() - before
		_, _ = c.GetOrLoad(t.Context(), 2*doubt.MaxKeys-1)
		time.Sleep(time.Second)
		wantMiss(t, c, 2*doubt.MaxKeys-1)
		time.Sleep(time.Second)
		if after := liveHeap() - before; during > 32<<20 || after > 1<<20 {
			t.Errorf("%d bytes during the lag, and %d after it", during, after)
		}
	})
}

func TestGuardChecksItselfByTheLoadsThatRunAnyway(t *testing.T) {
	always := func(context.Context, string) (int, error) { return 1, nil }
	for name, get := range map[string]func(*Cache[string, int], string){
		"GetOrLoad":     func(c *Cache[string, int], key string) { _, _ = c.GetOrLoad(context.Background(), key) },
		"GetOrLoadMany": func(c *Cache[string, int], key string) { _, _ = c.GetOrLoadMany(context.Background(), []string{key}) },
		"GetOrLoadFunc": func(c *Cache[string, int], key string) {
			_, _ = c.GetOrLoadFunc(context.Background(), key, func(context.Context) (int, error) { return 1, nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s stringStore
				var log logBuffer
				c := newCache(t, Config[string, int]{MaxCost: 100, Source: &s, Logger: log.logger(), Load: always,
					LoadMany: func(_ context.Context, keys []string) (map[string]int, error) { return lengths(keys), nil }})
				mustSync(t, c)
				for _, key := range names(20) { // rows that were only just inserted
					s.Silence(true)
					s.Put("new "+key, 1)
					get(c, "new "+key)
					s.Silence(false)
					time.Sleep(time.Second)
				}
				if g := c.Stats().Guard; g.Audited < 15 || g.Wrong > 0 {
					t.Fatalf("%+v", g)
				}

				for _, key := range names(600) {
					get(c, key)
					time.Sleep(time.Second)
				}
				err := c.Ready(t.Context())
				g := c.Stats().Guard
				if g.Wrong != 2 || g.Rebuilds != 1 || g.State != guard.Failed || g.Code != guard.CodeAudit || !errors.Is(err, guard.ErrSetup) {
					t.Fatalf("%v; %+v", err, g)
				}
				for _, text := range []string{err.Error(), g.Reason, log.String()} {
					if !strings.Contains(text, "ParseKey") || !strings.Contains(text, "no row exists") {
						t.Errorf("the causes are missing from %q", text)
					}
				}
				wantLoaded(t, c, "k", 1, nil)
				time.Sleep(guard.DefaultMaxLag)
				wantMiss(t, c, "k")
			})
		})
	}
}

// keyless is a source that lists no keys, inside a wrapper that hides its hints.
type keyless struct{ guard.Source[string] }

type keylessFeed struct{ guard.Feed[string] }

func (s keyless) Open(ctx context.Context) (guard.Feed[string], error) {
	feed, err := s.Source.Open(ctx)
	return keylessFeed{feed}, err
}

func (keylessFeed) Keys(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { yield("", guard.ErrNoKeys) }
}

func TestSourceWithNoKeysDeniesNothingAndKeepsAbsencesExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		s.Put("old", 1)
		c := guarded(t, &s, Config[string, int]{Source: keyless{&s}, NegativeTTL: time.Hour, Logger: quiet})
		wantLoaded(t, c, "old", 1, nil)
		wantLoaded(t, c, "new", 0, ErrNotFound)
		s.Put("old", 2)
		mustSync(t, c)
		wantLoaded(t, c, "old", 2, nil)
		s.Silence(true)
		s.Put("new", 3)
		wantLoaded(t, c, "new", 3, nil)
		if g := c.Stats().Guard; g.State != guard.Trusted || g.Bytes > 0 || g.Audited > 0 {
			t.Errorf("%+v", g)
		}
	})
}
