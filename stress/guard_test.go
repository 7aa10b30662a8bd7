package stress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

type (
	rowStore = guardtest.Store[int, int]
	rowCache = cachefilter.Cache[int, int]
)

const (
	rowsEach = 200
	maxLag   = 10 * time.Millisecond
)

func guardedCache(t *testing.T, s *rowStore, source guard.Source[int]) *rowCache {
	c := newCache(t, cachefilter.Config[int, int]{
		MaxCost: 300, NegativeTTL: time.Hour, Source: source, MaxLag: maxLag, Audit: 0.1, Logger: slog.New(slog.DiscardHandler),
		Load: func(_ context.Context, key int) (int, error) {
			if value, ok := s.Get(key); ok {
				return value, nil
			}
			return 0, cachefilter.ErrNotFound
		},
	})
	t.Cleanup(func() {
		if stats := c.Stats().Guard; stats.Wrong > 0 {
			t.Errorf("an audit convicted the guard: %+v", stats)
		}
		t.Logf("%+v", c.Stats().Guard)
		c.Close()
	})
	return c
}

// rowOwner changes rows that nobody else does. commit runs a change, and
// returns once the cache is bound to show it.
func rowOwner(id int, s *rowStore, c *rowCache, commit func(key int, change func())) step {
	var rows [rowsEach]int // 0: no row
	return func(rng *rand.Rand) error {
		i := rng.IntN(rowsEach)
		key := id*rowsEach + i
		switch rng.IntN(4) {
		case 0:
			rows[i] = 1 + rng.IntN(1<<30)
			commit(key, func() { s.Put(key, rows[i]) })
		case 1:
			rows[i] = 0
			commit(key, func() { s.Delete(key) })
		}
		got, err := c.GetOrLoad(context.Background(), key)
		if got != rows[i] || errors.Is(err, cachefilter.ErrNotFound) != (got == 0) {
			return fmt.Errorf("key %d is %d, %w; want %d", key, got, err, rows[i])
		}
		return nil
	}
}

func throughWrite(c *rowCache) func(int, func()) {
	return func(key int, change func()) {
		_ = c.Write(context.Background(), key, func(context.Context) error { change(); return nil })
	}
}

// bystander starts loads that race with the owners' changes.
func bystander(c *rowCache, owners int) step {
	return func(rng *rand.Rand) error {
		_, err := c.GetOrLoadMany(context.Background(), []int{rng.IntN(owners * rowsEach), rng.IntN(owners * rowsEach)})
		return err
	}
}

// So many writes make a SoleWriter rescan all the time.
func TestWritesBesideRebuilds(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		s := new(rowStore)
		c := guardedCache(t, s, guard.SoleWriter(s.Keys))
		hammer(t, append(times(4, func(id int) step { return rowOwner(id, s, c, throughWrite(c)) }), bystander(c, 4))...)
	})
}

func TestReplicaBesideAFeedThatLagsAndBreaks(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		s := new(rowStore)
		c := guardedCache(t, s, s)
		hammer(t,
			rowOwner(0, s, c, throughWrite(c)),
			rowOwner(1, s, c, func(_ int, change func()) { change(); _ = c.Sync(context.Background()) }),
			rowOwner(2, s, c, func(_ int, change func()) { change(); time.Sleep(maxLag) }),
			rowOwner(3, s, c, func(key int, change func()) { change(); c.Changed(key) }),
			bystander(c, 4),
			paced(func(rng *rand.Rand) error {
				s.Silence(true)
				time.Sleep(time.Duration(rng.Int64N(int64(3 * maxLag))))
				if rng.IntN(8) == 0 {
					s.Break()
				}
				s.Silence(false)
				return nil
			}))
	})
}

// Nobody tells the cache, and others are asking for the same keys.
func TestNewRowsAreFoundAtOnce(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		s := new(rowStore)
		c := guardedCache(t, s, s)
		var last atomic.Int64
		inserter := func(*rand.Rand) error {
			key := int(last.Add(1))
			s.Put(key, 1)
			_, err := c.GetOrLoad(context.Background(), key)
			return err
		}
		early := func(rng *rand.Rand) error {
			_, _ = c.GetOrLoad(context.Background(), int(last.Load())+1+rng.IntN(2))
			return nil
		}
		hammer(t, inserter, inserter, inserter, early, early)
	})
}
