package guard_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func startReady(t *testing.T, source guard.Source[int]) *guard.Guard[int] {
	t.Helper()
	g := start(t, guard.Config[int]{Source: source})
	if err := g.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	return g
}

// together runs ask with distinct keys, each times on each of callers goroutines.
func together(callers, each int, ask func(key int)) {
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range each {
				ask(caller*each + i)
			}
		})
	}
	wg.Wait()
}

func TestReadFindsARowCommittedJustBefore(t *testing.T) {
	for _, callers := range []int{1, 2, 16} {
		synctest.Test(t, func(t *testing.T) {
			r := newRemote(queryTime, callers == 16)
			g := startReady(t, r)
			together(callers, 100, func(key int) {
				time.Sleep(time.Duration(key%7) * queryTime / 3) // into the middle of others' barriers
				if r.Put(key, 0); !r.exists(t.Context(), g, key) {
					t.Errorf("%d callers: key %d is denied", callers, key)
				}
			})
		})
	}
}

func TestLoneCallerAsksTheStoreAndWaitsForNoBarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRemote(10*queryTime, true)
		g := startReady(t, r)
		together(16, 3, func(key int) { r.exists(t.Context(), g, key) }) // a crowd that has left
		began := time.Now()
		together(1, 100, func(key int) { r.exists(t.Context(), g, key) })
		if took := time.Since(began); took > 110*queryTime {
			t.Errorf("100 queries took %v", took)
		}
	})
}

func TestCallersShareBarriers(t *testing.T) {
	for _, callers := range []int{16, 256} {
		synctest.Test(t, func(t *testing.T) {
			const each = 100
			r := newRemote(queryTime, true)
			g := startReady(t, r)
			together(callers, each, func(key int) { r.exists(t.Context(), g, key) })
			// At worst, the callers fall into two groups that take turns.
			if trips := r.barriers.Load() + r.queries.Load(); trips > 3*each || g.Stats().Saved < uint64(callers*each*9/10) {
				t.Errorf("%d callers: %d barriers and %d queries; %+v", callers, r.barriers.Load(), r.queries.Load(), g.Stats())
			}
		})
	}
}

// occupy makes later callers wait for a barrier.
func occupy(t *testing.T, g *guard.Guard[int]) {
	t.Helper()
	current, done := g.Confirm(t.Context())
	if current {
		t.Fatal("a lone caller waited for a barrier")
	}
	t.Cleanup(done)
}

func TestCallerWhoseBarrierIsSlowAsksTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRemote(queryTime, true)
		g := startReady(t, r)
		occupy(t, g)
		r.Silence(true)
		for key, limit := range []time.Duration{guard.DefaultMaxLag / 20, 0} { // only the first waits
			r.Put(key, 0)
			began := time.Now()
			if !r.exists(t.Context(), g, key) || time.Since(began) != limit+queryTime {
				t.Errorf("key %d is denied, or late after %v", key, time.Since(began))
			}
		}
		r.Silence(false)
		time.Sleep(time.Second)
		if err := g.Read(t.Context(), absentKey(g), nil); !errors.Is(err, guard.ErrAbsent) {
			t.Errorf("once the feed is prompt again: %v", err)
		}
	})
}

func TestWaitForABarrierEndsInTimeToAskTheStore(t *testing.T) {
	for name, c := range map[string]struct {
		event   func(*remote, *guard.Guard[int], context.CancelFunc)
		timeout time.Duration
		want    time.Duration
	}{
		"short deadline": {func(*remote, *guard.Guard[int], context.CancelFunc) {}, 20 * time.Millisecond, 10 * time.Millisecond},
		"cancelled":      {func(_ *remote, _ *guard.Guard[int], cancel context.CancelFunc) { cancel() }, time.Hour, time.Millisecond},
		"feed breaks":    {func(r *remote, _ *guard.Guard[int], _ context.CancelFunc) { r.Break() }, time.Hour, time.Millisecond},
		"closed":         {func(_ *remote, g *guard.Guard[int], _ context.CancelFunc) { g.Close() }, time.Hour, time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRemote(0, true)
			g := startReady(t, r)
			occupy(t, g)
			r.Silence(true)
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			time.AfterFunc(time.Millisecond, func() { c.event(r, g, cancel) })
			began := time.Now()
			together(2, 1, func(i int) {
				time.Sleep(time.Duration(i) * time.Microsecond) // the second is in the round after
				if current, _ := g.Confirm(ctx); current || time.Since(began).Truncate(time.Millisecond) != c.want {
					t.Errorf("%s: current is %v after %v", name, current, time.Since(began))
				}
			})
		})
	}
}

func TestReadOfASoleWriterIsImmediate(t *testing.T) {
	g, err := guard.New(guard.Config[int]{Source: guard.SoleWriter(new(store).Keys)})
	if err != nil || g.Ready(t.Context()) != nil {
		t.Fatal(err)
	}
	defer g.Close()
	ctx := t.Context()
	if allocs := testing.AllocsPerRun(100, func() { err = g.Read(ctx, 1, nil) }); allocs > 0 || !errors.Is(err, guard.ErrAbsent) {
		t.Errorf("%v, with %v allocations", err, allocs)
	}
}

func TestReadThatPanicsLeavesTheNextCallerAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startReady(t, newRemote(0, true))
		func() {
			defer func() { _ = recover() }()
			_ = g.Read(t.Context(), 1, func(context.Context) error { panic("in the query") })
		}()
		occupy(t, g)
	})
}
