package policy

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestEveryMethodAtOnce(t *testing.T) {
	seed := testseed.Seed(t)
	s := newStore(t, 2000)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			rng := testseed.Fork(seed, worker)
			for i := range 100 {
				s.serve(rng, 200, 0, 5000)
				s.delete(rng.IntN(5000))
				s.put(rng.IntN(5000), 2)
				s.policy.TryAdmit(rng.IntN(testStripes))
				s.policy.Accepts(hashOf(-i), 1000)
				if worker == 0 && i%20 == 19 {
					s.policy.SetBudget(100)
					s.policy.SetBudget(2000)
				}
			}
		})
	}
	wg.Wait()
	s.checkAccounts(t)
}

func TestReplacementDuringAdmitEvictsNothing(t *testing.T) {
	s := newStore(t, 100)
	s.fill(0, 100, 1)
	s.onArrivals = func() { s.put(0, 1) }
	if s.policy.Admit(stripeOf(0)); s.evictions > 0 {
		t.Errorf("%d evictions from a store that was never over budget", s.evictions)
	}
}

func TestEvictionEndsWhenADepartureIsLate(t *testing.T) {
	s := newStore(t, 10)
	s.set(0, 10)
	s.remove(s.node(0))
	if s.set(1, 10); !s.has(1) {
		t.Error("a write evicted its own value")
	}
}

// during runs side beside long, which evicts slowly until side is done. It
// returns the evictions that were made by then.
func during(s *mapStore, long, side func()) int64 {
	var evictions, atEnd atomic.Int64
	var wg sync.WaitGroup
	s.onEvict = func() {
		n := evictions.Add(1)
		if n == 1 {
			wg.Go(func() { side(); atEnd.Store(evictions.Load()) })
		}
		if atEnd.Load() == 0 && n%16 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	long()
	wg.Wait()
	return atEnd.Load()
}

func TestWriterDoesNotWaitForALoweredBudget(t *testing.T) {
	const n = 50_000
	s := newStore(t, n)
	s.fill(0, n, 1)
	if evictions := during(s, func() { s.policy.SetBudget(10) }, func() { s.set(-1, 1) }); evictions > n/2 {
		t.Errorf("the writer waited for %d evictions", evictions)
	}
	if s.cost > 10 {
		t.Errorf("cost %d after SetBudget(10)", s.cost)
	}
}

func TestCloseEndsAnEvictionUnderWay(t *testing.T) {
	const n = 50_000
	s := newStore(t, n)
	s.fill(0, n, 1)
	evictions := during(s, func() { s.policy.SetBudget(10) }, s.policy.Close)
	s.delete(n - 1)
	s.fill(n, n+100, 100)
	s.policy.SetBudget(0)
	s.policy.Maintain()
	if p := s.policy; int64(s.evictions) != evictions || p.queued() > 0 || p.sizedFor > 0 {
		t.Errorf("after Close: %d evictions, %d IDs, ghosts for %d", int64(s.evictions)-evictions, p.queued(), p.sizedFor)
	}
}
