package store

import (
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A Result says what a write did, and what it leaves for its caller to do.
type Result[K comparable, V any] struct {
	Exit    Exit[K, V] // to deliver, unless its Entry is nil
	Cost    int64      // of the value, if it was stored
	Stored  bool
	Resized bool    // an entry came or went, or its cost changed
	Outbox  Urgency // how soon the policy must take the stripe's arrivals
}

// Unread stands for the present time, where the caller has not read the clock.
const Unread clock.Instant = -1

// Put makes e the entry for its key, unless the store is closed.
func (s *Store[K, V, F]) Put(e *Entry[K, V], now clock.Instant) Result[K, V] {
	st := s.lock(e.ID.Hash())
	defer st.mu.Unlock()
	if st.claims.any() || st.turns != nil || st.doubts != nil || s.absent(e.ID.Hash()).Load() != nil { // seldom, and worth the test
		s.fence(st, e.ID.Hash(), e.Key, Replaced)
		s.overtake(st, e.Key, Replaced)
		e.Expires = s.doubtsOf(st, e.ID.Hash()).Given.Limit(e.Expires)
	}
	return s.put(st, e, now)
}

// Delete forgets all that is known of a key, and puts it in doubt.
func (s *Store[K, V, F]) Delete(hash uint64, key K, why Cause, d Doubts) Result[K, V] {
	st := s.lock(hash)
	defer st.mu.Unlock()
	s.fence(st, hash, key, why)
	s.overtake(st, key, why)
	if d != (Doubts{}) {
		s.addDoubts(st, hash, false, d)
	}
	return s.drop(st, hash, key, why)
}

// fence makes a write win over earlier loads of its key: the one under way,
// and one that found nothing.
func (s *Store[K, V, F]) fence(st *stripe[K, F], hash uint64, key K, why Cause) {
	s.revokeClaim(st, key, why)
	s.forgetAbsence(hash, key)
}

func (s *Store[K, V, F]) put(st *stripe[K, F], e *Entry[K, V], now clock.Instant) (r Result[K, V]) {
	if s.closed {
		return r
	}
	hash, cost, l := e.ID.Hash(), e.Cost(), s.config.Lifetimes
	x, due := s.values(hash), e.reclaimAt(l)
	old, at := x.Load().find(hash, e.Key)
	if r.Resized = old == nil || old.Cost() != cost; r.Resized {
		e.ID = st.newID(hash)
		r.Outbox = s.arrive(st, e.ID, cost)
	} else {
		e.ID = old.ID // the policy need not hear of it
	}
	if old == nil {
		x.insert(e, l)
	} else {
		e.Inherit(&old.Node)
		x.Load().replace(at, e, due, old.reclaimAt(l))
		if r.Resized {
			s.depart(st, 1, old.Cost())
		}
		r.Exit = s.exit(st, old, s.orExpired(Replaced, old, now))
	}
	st.costAdded += uint64(cost)
	if int64(due) < s.soonest.Load() {
		s.expectDeadline(due)
	}
	s.check(hash)
	r.Stored, r.Cost = true, cost
	return r
}

// drop removes key's value, if it has one.
func (s *Store[K, V, F]) drop(st *stripe[K, F], hash uint64, key K, why Cause) Result[K, V] {
	r := s.dropUnchecked(st, hash, key, why)
	s.check(hash)
	return r
}

// dropUnchecked is drop for the middle of a sweep, when some deadlines are forgotten.
func (s *Store[K, V, F]) dropUnchecked(st *stripe[K, F], hash uint64, key K, why Cause) Result[K, V] {
	x := s.values(hash)
	e, at := x.Load().find(hash, key)
	if e == nil {
		return Result[K, V]{}
	}
	x.remove(at, hash, s.config.Lifetimes)
	s.depart(st, 1, e.Cost())
	return Result[K, V]{Exit: s.exit(st, e, s.orExpired(why, e, Unread)), Resized: true}
}

// orExpired returns the cause for a value that leaves: why, unless it had expired.
func (s *Store[K, V, F]) orExpired(why Cause, e *Entry[K, V], now clock.Instant) Cause {
	end := e.End(s.config.Lifetimes)
	if end == clock.Never || why == Expired {
		return why
	}
	if now == Unread {
		now = s.config.Clock.NowFor(end)
	}
	if now >= end {
		return Expired
	}
	return why
}
