package store

import (
	"sync"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// Clear removes every entry and absence in one atomic step, fences every load, and
// puts every key in doubt. Then, with no lock held, it gives deliver the exit of each value.
func (s *Store[K, V, F]) Clear(d Doubts, deliver func(Exit[K, V])) { s.clear(false, d, deliver) }

// Close is Clear, after which nothing is stored any more.
func (s *Store[K, V, F]) Close(deliver func(Exit[K, V])) { s.clear(true, Doubts{}, deliver) }

func (s *Store[K, V, F]) clear(closing bool, d Doubts, deliver func(Exit[K, V])) {
	old, undelivered := s.swapTables(closing, d)
	now := s.config.Clock.Now()
	for i := range s.stripes {
		s.countCleared(i, old.values[i].Load(), now)
	}
	if s.config.OnExit == nil {
		return
	}
	exits := func(yield func(Exit[K, V]) bool) {
		for i, group := range undelivered {
			old.values[i].Load().all(func(e *Entry[K, V]) bool {
				return yield(Exit[K, V]{e, s.orExpired(Cleared, e, now), group})
			})
		}
	}
	delivered, finished := 0, false
	defer func() {
		if finished {
			return
		}
		for x := range exits { // deliver called runtime.Goexit, so the rest go to the background
			if delivered--; delivered < 0 {
				s.queue(x)
			}
		}
	}()
	for x := range exits {
		delivered++
		deliver(x)
	}
	finished = true
}

// countCleared adds the values of a stripe's old table to its counts.
func (s *Store[K, V, F]) countCleared(i int, old *table[K, V], now clock.Instant) {
	expired := 0
	if old.soonest().Sub(now) <= s.config.Lifetimes.Keep {
		for e := range old.all {
			if s.orExpired(Cleared, e, now) == Expired {
				expired++
			}
		}
	}
	s.with(i, func(st *stripe[K, F]) {
		st.left[Expired] += uint64(expired)
		st.left[Cleared] += uint64(old.size() - expired)
	})
}

// swapTables returns the old tables, and for each the group that awaits its exits.
func (s *Store[K, V, F]) swapTables(closing bool, d Doubts) (*tables[K, V], []*sync.WaitGroup) {
	empty, undelivered := newTables[K, V](len(s.stripes)), make([]*sync.WaitGroup, len(s.stripes))
	for i := range s.stripes {
		s.stripes[i].mu.Lock()
	}
	s.closed = s.closed || closing
	old := s.tables.Swap(empty)
	s.absences.live.Store(0)
	for i := range s.stripes {
		st, n := &s.stripes[i], old.values[i].Load().size()
		for _, claim := range st.claims.all {
			s.config.OnObsolete(claim, Cleared)
		}
		st.claims = claims[K, F]{}
		for t := st.turns; t != nil; t = t.next {
			t.overtake(Cleared)
		}
		if d != (Doubts{}) {
			s.addDoubts(st, 0, true, d)
		}
		s.depart(st, n, st.cost)
		undelivered[i] = s.expectExits(st, n)
		st.mu.Unlock()
	}
	return old, undelivered
}
