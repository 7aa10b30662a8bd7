package guard

import (
	"context"
	"iter"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// emptyFeed has no keys, and passes each barrier unless it is silent.
type emptyFeed struct {
	soleWriter[int]
	silent chan struct{}
}

func (f *emptyFeed) Open(context.Context) (Feed[int], error) { return f, nil }

func (f *emptyFeed) Barrier(ctx context.Context) error {
	select {
	case <-f.silent:
		<-ctx.Done()
	default:
	}
	return ctx.Err()
}

func trustedGuard(t *testing.T) *Guard[int] {
	t.Helper()
	feed := &emptyFeed{func(context.Context) iter.Seq2[int, error] { return func(func(int, error) bool) {} }, make(chan struct{})}
	g, err := New(Config[int]{Source: feed, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	if err := g.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	close(feed.silent)
	synctest.Wait()
	return g
}

// While a reader looks for the pin of a written key, a rescan's filter takes over and
// the pin goes. A reader who had loaded the lease first would ask the old filter.
func TestPinIsReadBeforeTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := trustedGuard(t)
		var duringLookup func()
		g.pins.held = xsync.NewMapOfWithHasher[uint64, int](func(hash, _ uint64) uint64 {
			if step := duringLookup; step != nil {
				duringLookup = nil
				step()
			}
			return hash
		})
		g.Changed(1)
		duringLookup = func() {
			rescanned, _ := segmented.New(segmented.Config{Capacity: 10})
			_ = rescanned.AddHash(g.hash(1))
			time.Sleep(time.Millisecond)
			g.update(func(*progress) { g.extendLease(&lease{rescanned, g.clock.Now()}, new(moment)) })
		}
		if g.Absent(1) || duringLookup != nil || g.pins.has(g.hash(1)) {
			t.Error("a written key was denied, or its pin outlasted the lookup")
		}
	})
}

func TestSuspensionEndsTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := trustedGuard(t)
		before := g.Absent(1)
		g.clock.Skip(time.Hour)
		if age := time.Since(g.CurrentAsOf()); !before || g.Absent(1) || age != time.Hour {
			t.Errorf("denied before: %v, and after: %v; current as of %v ago", before, g.Absent(1), age)
		}
	})
}
