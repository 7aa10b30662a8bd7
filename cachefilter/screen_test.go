package cachefilter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

const feedDelay = 10 * time.Millisecond

// A lateFeed brings each change after feedDelay, and takes as long for a barrier.
type lateFeed struct {
	guard.Feed[string]
	barriers *atomic.Int64
}

func late(s *stringStore, barriers *atomic.Int64) guard.Source[string] {
	return sourceFunc(func(ctx context.Context) (guard.Feed[string], error) {
		feed, err := s.Open(ctx)
		return lateFeed{feed, barriers}, err
	})
}

func (f lateFeed) Follow(ctx context.Context, apply func(guard.Change[string])) error {
	return f.Feed.Follow(ctx, func(c guard.Change[string]) { time.Sleep(feedDelay); apply(c) })
}

func (f lateFeed) Barrier(ctx context.Context) error {
	f.barriers.Add(1)
	defer time.Sleep(time.Millisecond)
	return f.Feed.Barrier(ctx)
}

// waysToAsk are the ways to ask for one key.
var waysToAsk = map[string]func(context.Context, *Cache[string, int], string) bool{
	"GetOrLoad": func(ctx context.Context, c *Cache[string, int], key string) bool {
		_, err := c.GetOrLoad(ctx, key)
		return err == nil
	},
	"GetOrLoadMany": func(ctx context.Context, c *Cache[string, int], key string) bool {
		values, _ := c.GetOrLoadMany(ctx, []string{"never there", key})
		return len(values) == 1
	},
	"GetOrLoadFunc": func(ctx context.Context, c *Cache[string, int], key string) bool {
		_, err := c.GetOrLoadFunc(ctx, key, func(ctx context.Context) (int, error) { return c.config.Load(ctx, key) })
		return err == nil
	},
}

func TestRowCommittedBeforeTheCallIsFound(t *testing.T) {
	for name, found := range waysToAsk {
		for _, situation := range []string{"alone", "in a crowd", "in a crowd, with a silent feed"} {
			for _, deniedBy := range []string{"the filter", "an absence"} {
				t.Run(fmt.Sprint(name, " ", situation, ", denied by ", deniedBy), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						var s stringStore
						c := guarded(t, &s, Config[string, int]{Source: late(&s, new(atomic.Int64)), NegativeTTL: time.Hour})
						if deniedBy == "an absence" {
							c.Changed("k") // so that the guard lets it through
							wantLoaded(t, c, "k", 0, ErrNotFound)
						}
						if c.remembersAbsent(c.store.Hash("k"), "k") != (deniedBy == "an absence") {
							t.Fatal("the test is set up wrongly")
						}
						if situation != "alone" {
							_, done := c.guard.Confirm(t.Context())
							defer done()
						}
						s.Silence(situation == "in a crowd, with a silent feed")
						if s.Put("k", 1); !found(t.Context(), c, "k") {
							t.Error("the row is denied")
						}
						time.Sleep(feedDelay)
					})
				})
			}
		}
	}
}

func TestEventualAbsentMayBeLateButOnlyByMaxLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		c := guarded(t, &s, Config[string, int]{Source: &s, EventualAbsent: true})
		s.Silence(true)
		s.Put("k", 1)
		wantLoaded(t, c, "k", 0, ErrNotFound)
		time.Sleep(guard.DefaultMaxLag)
		wantLoaded(t, c, "k", 1, nil)
	})
}

func TestNotFoundOfAnEarlierLoadIsNotPassedOn(t *testing.T) {
	withDesk(t, Config[string, int]{Source: new(stringStore)}, func(_ *testing.T, d *desk) {
		synctest.Wait()
		d.cache.Changed("k") // so that the guard lets it through
		early, before := d.get("k"), d.next("k")
		// The row is committed here, and the feed has yet to tell.
		late, later := d.get("k"), d.getMany("k")
		before.give(nil)
		early.want(0, ErrNotFound)
		again := d.next("k")
		again.answer(1)
		late.want(1, nil)
		later.wantAll(map[string]int{"k": 1}, nil)
	})
}

func TestFloodOfMissingKeysSharesBarriersAndLeavesNoAbsences(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, each = 64, 20
		var s stringStore
		var barriers atomic.Int64
		c := newCache(t, Config[string, int]{
			MaxCost: 100, NegativeTTL: time.Hour, Source: late(&s, &barriers),
			Load: func(context.Context, string) (int, error) { time.Sleep(time.Millisecond); return 0, ErrNotFound },
		})
		if err := c.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantLoaded(t, c, "alone", 0, ErrNotFound)
		if c.remembersAbsent(c.store.Hash("alone"), "alone") {
			t.Error("a key that the guard rules out is remembered too")
		}
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				for i := range each {
					if _, err := c.GetOrLoad(t.Context(), fmt.Sprint(caller, " ", i)); !errors.Is(err, ErrNotFound) {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		if stats := c.Stats(); barriers.Load()+int64(stats.Loads) > 4*each || stats.Guard.Saved != 1+callers*each-stats.Loads {
			t.Errorf("%d barriers; %+v", barriers.Load(), stats)
		}
	})
}

func TestReadAfterChangedSeesTheStore(t *testing.T) {
	for name, configOf := range map[string]func(*stringStore) Config[string, int]{
		"no source":  func(*stringStore) Config[string, int] { return Config[string, int]{} },
		"SoleWriter": func(s *stringStore) Config[string, int] { return Config[string, int]{Source: guard.SoleWriter(s.Keys)} },
		"wrapped SoleWriter": func(s *stringStore) Config[string, int] {
			return Config[string, int]{Source: struct{ guard.Source[string] }{guard.SoleWriter(s.Keys)}}
		},
		"feed":          func(s *stringStore) Config[string, int] { return Config[string, int]{Source: s} },
		"eventual feed": func(s *stringStore) Config[string, int] { return Config[string, int]{Source: s, EventualAbsent: true} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s stringStore
				s.Put("updated", 1)
				s.Put("deleted", 1)
				config := configOf(&s)
				config.NegativeTTL = time.Hour
				c := guarded(t, &s, config)
				keys := []string{"inserted", "updated", "deleted"}
				_, _ = c.GetOrLoadMany(t.Context(), keys)

				s.Silence(true)
				s.Put("inserted", 2)
				s.Put("updated", 2)
				s.Delete("deleted")
				c.Changed(keys...)
				for range 2 {
					wantLoaded(t, c, "inserted", 2, nil)
					wantLoaded(t, c, "updated", 2, nil)
					wantLoaded(t, c, "deleted", 0, ErrNotFound)
					c.Clear()
					s.Silence(false)
					time.Sleep(time.Minute)
				}
			})
		})
	}
}

func TestWrappedSoleWriterAnswersAtOnceAndKeepsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		open := make(chan struct{})
		c := newCache(t, Config[string, int]{
			MaxCost: 100,
			Load:    func(context.Context, string) (int, error) { return 0, errDown },
			Source: sourceFunc(func(ctx context.Context) (guard.Feed[string], error) {
				<-open
				return guard.SoleWriter(s.Keys).Open(ctx)
			}),
		})
		c.Set("k", 1, 0)
		close(open)
		time.Sleep(time.Hour)
		wantValue(t, c, "k", 1)
		wantLoaded(t, c, "absent", 0, ErrNotFound)
	})
}

func TestStaleIfErrorOutlastsABrokenFeedButNotAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		var down atomic.Bool
		c := newCache(t, Config[string, int]{
			MaxCost: 100, StaleIfError: time.Minute, Logger: new(logBuffer).logger(),
			Load: func(context.Context, string) (int, error) { return 0, errDown },
			Source: sourceFunc(func(ctx context.Context) (guard.Feed[string], error) {
				if down.Load() {
					return nil, errDown
				}
				return s.Open(ctx)
			}),
		})
		synctest.Wait()
		c.Set("kept", 1, 0)
		c.Set("changed", 1, 0)
		s.Put("changed", 2)
		synctest.Wait()

		down.Store(true)
		s.Break()
		time.Sleep(time.Minute)
		wantMiss(t, c, "kept")
		wantLoaded(t, c, "kept", 1, nil)
		wantLoaded(t, c, "changed", 0, errDown)
		time.Sleep(guard.DefaultMaxLag)
		wantLoaded(t, c, "kept", 0, errDown)
	})
}
