package store

import (
	"sync"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
)

// An Absence is an entry for a key that does not exist. Absences have tables of
// their own and no cost, so junk keys evict no value.
type Absence[K comparable] = Entry[K, struct{}]

// absenceQueue keeps absences within Config.MaxAbsences.
type absenceQueue struct {
	live atomic.Int64

	mu  sync.Mutex  // taken before a stripe's
	ids []policy.ID // oldest first; some have left
}

// limitAbsences queues a new absence, and drops the oldest if there are too many.
func (s *Store[K, V, F]) limitAbsences(id policy.ID) {
	q, limit := &s.absences, s.config.MaxAbsences
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ids = append(q.ids, id)
	for ; len(q.ids) > 0 && q.live.Load() > int64(limit); q.ids = q.ids[1:] {
		s.dropAbsence(q.ids[0])
	}
	// Most IDs may be of absences that have left. Looking at two for each that
	// comes keeps the queue short.
	for range 2 {
		if len(q.ids) <= 2*int(q.live.Load())+1 {
			return
		}
		oldest := q.ids[0]
		q.ids = q.ids[1:]
		if a, _ := s.absent(oldest.Hash()).Load().findID(oldest); a != nil {
			q.ids = append(q.ids, oldest)
		}
	}
}

func (s *Store[K, V, F]) absent(hash uint64) *index[K, struct{}] {
	return &s.tables.Load().absences[s.StripeOf(hash)]
}

// NewAbsence is NewEntry for an absence.
func (s *Store[K, V, F]) NewAbsence(hash uint64, key K) *Absence[K] {
	return newEntry[K, struct{}](&s.keys, s.config.Timers, hash, key)
}

// LookupAbsence returns key's absence, expired or not, or nil. It takes no lock.
func (s *Store[K, V, F]) LookupAbsence(hash uint64, key K) *Absence[K] {
	a, _ := s.absent(hash).Load().find(hash, key)
	return a
}

// StoreMissing ends the claim of a load that found nothing. If it still held,
// key's value goes, and a, unless it is nil, is remembered.
func (s *Store[K, V, F]) StoreMissing(hash uint64, key K, claim *F, a *Absence[K]) Result[K, V] {
	r, remembered := s.storeMissing(hash, key, claim, a)
	if remembered {
		s.limitAbsences(a.ID)
	}
	return r
}

func (s *Store[K, V, F]) storeMissing(hash uint64, key K, claim *F, a *Absence[K]) (r Result[K, V], remembered bool) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if !st.claims.release(key, claim) || s.closed {
		return r, false
	}
	s.forgetAbsence(hash, key)
	r = s.dropReloaded(st, hash, key, Deleted)
	if a != nil {
		a.ID = st.newID(hash)
		s.absent(hash).insert(a, Lifetimes{})
		s.absences.live.Add(1)
		s.expectDeadline(a.Expires)
	}
	return r, a != nil
}

func (s *Store[K, V, F]) dropAbsence(id policy.ID) {
	st := s.lock(id.Hash())
	defer st.mu.Unlock()
	x := s.absent(id.Hash())
	if a, at := x.Load().findID(id); a != nil {
		s.removeAbsence(x, at, id.Hash())
	}
}

// forgetAbsence needs the stripe's lock.
func (s *Store[K, V, F]) forgetAbsence(hash uint64, key K) {
	x := s.absent(hash)
	if t := x.Load(); t != nil {
		if a, at := t.find(hash, key); a != nil {
			s.removeAbsence(x, at, hash)
		}
	}
}

func (s *Store[K, V, F]) removeAbsence(x *index[K, struct{}], at position, hash uint64) {
	x.remove(at, hash, Lifetimes{})
	s.absences.live.Add(-1)
}
