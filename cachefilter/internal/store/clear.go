package store

import "sync"

// Clear removes every entry and absence in one atomic step, and fences every
// load. Then, with no lock held, it gives deliver the exit of each value.
func (s *Store[K, V, F]) Clear(deliver func(Exit[K, V])) { s.clear(false, deliver) }

// Close is Clear, after which nothing is stored any more.
func (s *Store[K, V, F]) Close(deliver func(Exit[K, V])) { s.clear(true, deliver) }

func (s *Store[K, V, F]) clear(closing bool, deliver func(Exit[K, V])) {
	old, undelivered := s.swapTables(closing)
	for i, group := range undelivered {
		if group == nil {
			continue
		}
		for e := range old.values[i].Load().all {
			deliver(Exit[K, V]{e, Cleared, group})
		}
	}
}

// swapTables returns the old tables, and for each the group that awaits its exits.
func (s *Store[K, V, F]) swapTables(closing bool) (*tables[K, V], []*sync.WaitGroup) {
	empty, undelivered := newTables[K, V](len(s.stripes)), make([]*sync.WaitGroup, len(s.stripes))
	for i := range s.stripes {
		s.stripes[i].mu.Lock()
	}
	s.closed = s.closed || closing
	old := s.tables.Swap(empty)
	s.absences.live.Store(0)
	for i := range s.stripes {
		st, n := &s.stripes[i], old.values[i].Load().size()
		st.claims = claims[K, F]{}
		for t := st.turns; t != nil; t = t.next {
			t.overtake(Cleared)
		}
		s.depart(st, n, st.cost)
		undelivered[i] = s.countExits(st, Cleared, n)
		st.mu.Unlock()
	}
	return old, undelivered
}
