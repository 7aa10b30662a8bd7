package redisfeed

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

const cacheTTL = time.Minute

// newCache returns one that is ready. It would remember absences for longer than values.
func newCache[K comparable](t *testing.T, store *guardtest.Store[K, int], source guard.Source[K]) *cachefilter.Cache[K, int] {
	t.Helper()
	load := func(_ context.Context, key K) (int, error) {
		if value, ok := store.Get(key); ok {
			return value, nil
		}
		return 0, cachefilter.ErrNotFound
	}
	c, err := cachefilter.New(cachefilter.Config[K, int]{
		MaxCost: 100, TTL: cacheTTL, NegativeTTL: 10 * cacheTTL, Load: load, Source: source, Logger: quiet,
	})
	must(t, err)
	t.Cleanup(c.Close)
	must(t, c.Ready(t.Context()))
	return c
}

// expectValue takes 0 for "not found".
func expectValue[K comparable](t *testing.T, c *cachefilter.Cache[K, int], key K, want int) {
	t.Helper()
	got, err := c.GetOrLoad(t.Context(), key)
	if got != want || err != nil && !errors.Is(err, cachefilter.ErrNotFound) {
		t.Errorf("key %v has %d and error %v, want %d", key, got, err, want)
	}
}

// keyless hides a source's keys.
type keyless[K comparable] struct{ guard.Source[K] }

type keylessFeed[K comparable] struct{ guard.Feed[K] }

func (s keyless[K]) Open(ctx context.Context) (guard.Feed[K], error) {
	feed, err := s.Source.Open(ctx)
	return keylessFeed[K]{feed}, err
}

func (keylessFeed[K]) Keys(ctx context.Context) iter.Seq2[K, error] {
	return new(memberFeed[K]).Keys(ctx)
}

// checkRowsLife inserts, updates and deletes a row, under a cache of each kind.
func checkRowsLife[K comparable](t *testing.T, key K) {
	for _, withKeys := range []bool{true, false} {
		inBubble(t, func(t *testing.T) {
			n, store := newNetwork(t), new(guardtest.Store[K, int])
			topic, _ := connect[K](t, n)
			var source guard.Source[K] = store
			if !withKeys {
				source = keyless[K]{store}
			}
			defer startRelay(t.Context(), new(sync.WaitGroup), topic, source)()
			writer := newCache(t, store, group[K]{topic})
			readers := []*cachefilter.Cache[K, int]{newCache(t, store, group[K]{topic}), newCache(t, store, followed[K]{topic})}
			for _, value := range []int{0, 1, 2, 0, 3} {
				if value == 0 {
					store.Delete(key)
				} else {
					store.Put(key, value)
				}
				writer.Changed(key)
				if synctest.Wait(); value == 2 || value == 0 { // a new row is owed at once
					time.Sleep(guard.DefaultMaxLag)
				}
				for _, c := range readers {
					expectValue(t, c, key, value)
				}
			}
		})
	}
}

func TestCachesSeeEachChangeOfARow(t *testing.T) {
	checkRowsLife(t, "")
	checkRowsLife(t, pgtype.UUID{Bytes: [16]byte{1}, Valid: true})
	checkRowsLife(t, time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC))
	checkRowsLife(t, composite{tenant: 1, Name: "a"})
}

func TestBroadcastNeedsATTLWhichEndsWhatWasNeverReported(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		topic, _ := connect[string](t, newNetwork(t))
		_, err := cachefilter.New(cachefilter.Config[string, int]{MaxCost: 100, Source: group[string]{topic}})
		expectError(t, err, nil, "needs a TTL")

		store := new(guardtest.Store[string, int])
		store.Put("old", 1)
		c := newCache(t, store, group[string]{topic})
		expectValue(t, c, "old", 1)
		expectValue(t, c, "new", 0)
		store.Put("old", 2)
		store.Put("new", 2)
		time.Sleep(cacheTTL)
		expectValue(t, c, "old", 2)
		expectValue(t, c, "new", 2)
	})
}

func TestCacheThatIsCutOffServesNothingOlderThanMaxLag(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n, store := newNetwork(t), new(guardtest.Store[string, int])
		relay, _ := connect[string](t, n)
		defer startRelay(t.Context(), new(sync.WaitGroup), relay, store)()
		topic, port := connect[string](t, n)
		caches := []*cachefilter.Cache[string, int]{newCache(t, store, group[string]{topic}), newCache(t, store, followed[string]{topic})}
		for value := 1; value < 5; value++ {
			store.Put("a", value)
			time.Sleep(guard.DefaultMaxLag)
			for _, c := range caches {
				expectValue(t, c, "a", value)
			}
			port.setCut(true)
		}
	})
}

func TestWriteThatOutlastsCloseIsLogged(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var log strings.Builder
		topic, _ := connect[string](t, newNetwork(t))
		topic.warnings.logger = slog.New(slog.NewTextHandler(&log, nil))
		c := newCache(t, new(guardtest.Store[string, int]), group[string]{topic})
		must(t, c.Write(t.Context(), "a", func(context.Context) error { c.Close(); return nil }))
		if !strings.Contains(log.String(), "reports were lost") {
			t.Errorf("the log says %q", &log)
		}
	})
}
