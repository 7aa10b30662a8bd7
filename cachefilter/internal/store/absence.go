package store

import (
	"sync"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
)

// An Absence is an entry for a key that does not exist. Absences have tables of
// their own and no cost, so junk keys evict no value.
type Absence[K comparable] = Entry[K, struct{}]

// absenceQueue keeps absences within Config.MaxAbsences. Its lock is a leaf.
type absenceQueue struct {
	mu  sync.Mutex
	ids []policy.ID // oldest first; some have left
}

// push adds an ID, and returns the oldest one if there are too many.
func (q *absenceQueue) push(id policy.ID, limit int) (oldest policy.ID, over bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if over = len(q.ids) >= limit; over {
		oldest, q.ids = q.ids[0], q.ids[1:]
	}
	q.ids = append(q.ids, id)
	return oldest, over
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
		if oldest, over := s.absences.push(a.ID, s.config.MaxAbsences); over {
			s.dropAbsence(oldest)
		}
	}
	return r
}

func (s *Store[K, V, F]) storeMissing(hash uint64, key K, claim *F, a *Absence[K]) (r Result[K, V], remembered bool) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if !st.release(key, claim) || s.closed {
		return r, false
	}
	s.forgetAbsence(hash, key)
	r = s.drop(st, hash, key, Deleted)
	if a != nil {
		a.ID = st.newID(hash)
		s.absent(hash).insert(a, Lifetimes{})
		s.expectDeadline(a.Expires)
	}
	return r, a != nil
}

func (s *Store[K, V, F]) dropAbsence(id policy.ID) {
	st := s.lock(id.Hash())
	defer st.mu.Unlock()
	x := s.absent(id.Hash())
	if a, at := x.Load().findID(id); a != nil {
		x.remove(at, id.Hash(), Lifetimes{})
	}
}

// forgetAbsence needs the stripe's lock.
func (s *Store[K, V, F]) forgetAbsence(hash uint64, key K) {
	x := s.absent(hash)
	if t := x.Load(); t != nil {
		if a, at := t.find(hash, key); a != nil {
			x.remove(at, hash, Lifetimes{})
		}
	}
}
