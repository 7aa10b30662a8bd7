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

func noKeys(context.Context) iter.Seq2[int, error] { return func(func(int, error) bool) {} }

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
	feed := &emptyFeed{noKeys, make(chan struct{})}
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

// A slowFeed has no keys, and takes 100 ms for a barrier.
type slowFeed struct{ soleWriter[int] }

func (f slowFeed) Open(context.Context) (Feed[int], error) { return f, nil }
func (slowFeed) Barrier(context.Context) error             { time.Sleep(100 * time.Millisecond); return nil }

func TestClockThatSkipsDuringABarrierReleasesNoLaterPin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := New(Config[int]{Source: slowFeed{noKeys}, MaxLag: time.Hour})
		defer g.Close()
		if err := g.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		g.requestBarrier()
		time.Sleep(5 * time.Millisecond)
		g.Changed(1)
		g.clock.Skip(21 * time.Millisecond) // as when small moves of the wall clock have added up
		if time.Sleep(96 * time.Millisecond); g.Absent(1) || !g.Absent(2) {
			t.Errorf("the written key is denied: %v, and another: %v", g.Absent(1), g.Absent(2))
		}
	})
}
