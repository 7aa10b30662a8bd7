package guard_test

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type store = guardtest.Store[int, int]

func storeOf(keys int) *store {
	s := new(store)
	for key := range keys {
		s.Put(key, 0)
	}
	return s
}

// start returns a guard that has gone as far as it can without time passing.
func start(t *testing.T, c guard.Config[int]) *guard.Guard[int] {
	t.Helper()
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	g, err := guard.New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	synctest.Wait()
	return g
}

// denied counts the keys in [from, to) that g calls absent.
func denied(g *guard.Guard[int], from, to int) (n int) {
	for key := from; key < to; key++ {
		if g.Absent(key) {
			n++
		}
	}
	return n
}

func wantState(t *testing.T, g *guard.Guard[int], want guard.State) {
	t.Helper()
	synctest.Wait()
	s, n := g.Stats(), denied(g, -1000, 0)
	if s.State != want || want == guard.Trusted && n < 990 || want != guard.Trusted && n > 0 {
		t.Fatalf("%d of 1000 absent keys are denied, want state %v: %+v", n, want, s)
	}
}

func wantAdmitted(t *testing.T, g *guard.Guard[int], from, to int) {
	t.Helper()
	if n := denied(g, from, to); n > 0 {
		t.Fatalf("%d keys in [%d, %d) are denied: %+v", n, from, to, g.Stats())
	}
}

func put(g *guard.Guard[int], s *store, key int) {
	_ = g.Write(context.Background(), key, func(context.Context) error { s.Put(key, 0); return nil })
}

// afterScan is a SoleWriter that calls then when each scan has yielded its keys.
func afterScan(s *store, then func(context.Context) error) guard.Source[int] {
	return guard.SoleWriter(func(ctx context.Context) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			s.Keys(ctx)(yield)
			if err := then(ctx); err != nil {
				yield(0, err)
			}
		}
	})
}

func TestBadConfig(t *testing.T) {
	for _, c := range []guard.Config[int]{{}, {Source: guard.SoleWriter[int](nil)}, {Source: new(store), MaxLag: -1}} {
		if _, err := guard.New(c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

func TestScanThatFailsIsNeverTrusted(t *testing.T) {
	for _, failure := range []error{errors.New("disk error"), context.Canceled, guard.ErrSetup} {
		synctest.Test(t, func(t *testing.T) {
			var mended atomic.Bool
			g := start(t, guard.Config[int]{Source: afterScan(storeOf(50), func(context.Context) error {
				if mended.Load() {
					return nil
				}
				return failure
			})})
			wantState(t, g, guard.Failed)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := g.Ready(ctx); !errors.Is(err, failure) || errors.Is(failure, guard.ErrSetup) != (ctx.Err() == nil) {
				t.Errorf("Ready = %v, with its context at %v", err, ctx.Err())
			}
			mended.Store(true)
			if err := g.Ready(t.Context()); err != nil {
				t.Fatal(err)
			}
			wantState(t, g, guard.Trusted)
		})
	}
}

func TestScanThatEndsQuietlyOnCloseIsNeverTrusted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, guard.Config[int]{Source: afterScan(storeOf(50), func(ctx context.Context) error { <-ctx.Done(); return nil })})
		wantState(t, g, guard.Building)
		g.Close()
		wantState(t, g, guard.Off)
		for _, err := range []error{g.Ready(t.Context()), g.Sync(t.Context()), g.Write(t.Context(), 1, nil)} {
			if !errors.Is(err, guard.ErrClosed) || g.Stats().Keys != 0 {
				t.Errorf("after Close: %v", err)
			}
		}
	})
}

func TestKeysWrittenDuringScansAreFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, finishScan, finishWrite := storeOf(1000), make(chan struct{}), make(chan struct{})
		g := start(t, guard.Config[int]{Source: afterScan(s, func(context.Context) error { <-finishScan; return nil })})
		go g.Write(t.Context(), 1000, func(context.Context) error { //nolint:errcheck // returns this function's error
			s.Put(1000, 0)
			<-finishWrite
			return errors.New("committed, but the reply was lost")
		})
		put(g, s, 1001)
		finishScan <- struct{}{}
		wantState(t, g, guard.Trusted)
		wantAdmitted(t, g, 0, 1002)

		// Deleting a quarter of the keys starts a rebuild, while the old filter serves.
		for key := range 250 {
			_ = g.Write(t.Context(), key, func(context.Context) error { s.Delete(key); return nil })
		}
		wantState(t, g, guard.Trusted)
		put(g, s, 1002)
		close(finishWrite)
		close(finishScan)
		wantState(t, g, guard.Trusted)
		wantAdmitted(t, g, 250, 1003)
		if n := denied(g, 0, 250); n < 245 || g.Stats().Rebuilds != 1 {
			t.Errorf("%d of 250 deleted keys are denied: %+v", n, g.Stats())
		}
	})
}

func TestFullFilterIsDistrustedUntilRebuilt(t *testing.T) {
	const keys = 80_000 // more than 64 times the least capacity
	synctest.Test(t, func(t *testing.T) {
		s := new(store)
		g := start(t, guard.Config[int]{Source: s})
		for key := range keys {
			s.Put(key, 0)
		}
		wantState(t, g, guard.Failed)
		time.Sleep(time.Second)
		wantState(t, g, guard.Trusted)
		wantAdmitted(t, g, 0, keys)
	})
}

func TestSilenceEndsTheLeaseAndBreaksCauseARescan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storeOf(10)
		g := start(t, guard.Config[int]{Source: s})
		s.Silence(true)
		s.Put(10, 0)
		time.Sleep(guard.DefaultMaxLag - 1)
		wantState(t, g, guard.Trusted)
		time.Sleep(time.Nanosecond)
		wantState(t, g, guard.Lagging)

		s.Break()
		wantState(t, g, guard.Failed)
		s.Silence(false)
		time.Sleep(time.Second)
		wantState(t, g, guard.Trusted)
		wantAdmitted(t, g, 0, 11)
		if s := g.Stats(); s.Rebuilds != 1 || s.Keys != 11 || s.Reason != "" {
			t.Errorf("%+v", s)
		}
	})
}

func TestWriteIsPinnedUntilALaterBarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storeOf(1)
		g := start(t, guard.Config[int]{Source: s})
		s.Silence(true)
		put(g, s, 1)
		wantAdmitted(t, g, 0, 2)
		s.Silence(false)

		for range 100 {
			put(g, s, 1)
		}
		s.Delete(1)
		time.Sleep(time.Second)
		if !g.Absent(1) || g.Stats().Keys != 1 {
			t.Errorf("writes left a pin or a copy: %+v", g.Stats())
		}
	})
}

// oneChange is a feed of key 0 and one transaction.
type oneChange struct {
	guard.Feed[int]
	change guard.Change[int]
	start  chan struct{}
}

func (m oneChange) Open(ctx context.Context) (_ guard.Feed[int], err error) {
	m.Feed, err = storeOf(1).Open(ctx)
	return m, err
}

func (m oneChange) Follow(ctx context.Context, apply func(guard.Change[int])) error {
	<-m.start
	apply(m.change)
	return m.Feed.Follow(ctx, apply)
}

func TestKeyIsNotDeniedInTheMiddleOfATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g *guard.Guard[int]
		source, calls := oneChange{change: guard.Change[int]{Deleted: []int{0}, Inserted: []int{0}}, start: make(chan struct{})}, 0
		g = start(t, guard.Config[int]{Source: source, OnChange: func([]int) {
			if calls++; g.Absent(0) {
				t.Error("the key is denied")
			}
		}})
		close(source.start)
		wantState(t, g, guard.Trusted)
		if calls == 0 || g.Absent(0) || g.Stats().Keys != 1 {
			t.Errorf("%d calls; %+v", calls, g.Stats())
		}
	})
}

func TestFailedWriteThatCommitsAfterARescanIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(store)
		g := start(t, guard.Config[int]{Source: guard.SoleWriter(s.Keys)})
		for key := range 200 {
			_ = g.Write(t.Context(), key, func(context.Context) error { return context.DeadlineExceeded })
		}
		wantState(t, g, guard.Trusted)
		wantAdmitted(t, g, 0, 200)
		if rebuilds := g.Stats().Rebuilds; rebuilds != 1 {
			t.Errorf("%d rebuilds", rebuilds)
		}
	})
}
