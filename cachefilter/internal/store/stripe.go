package store

import (
	"sync"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
)

// A stripe is what the writers of some keys share. An update that keeps the
// cost writes only its first cache line.
type stripe[K comparable, F any] struct {
	mu sync.Mutex // guards the rest, and the stripe's tables

	left        [Causes]uint64 // values
	costAdded   uint64
	undelivered *sync.WaitGroup // the exits since the last AwaitExits, or nil

	claims      map[K]*F
	turns       *turn[K] // a list
	outbox      []policy.Arrival
	outboxCost  int64
	cost        int64
	serial      uint16
	manyClaims  bool        // the map has been large
	hasArrivals atomic.Bool // so that an empty outbox needs no lock

	costEvicted uint64
	spareTurn   *turn[K]
	_           [cacheLine - 16]byte
}

// lock returns a hash's stripe, locked. The caller unlocks it.
func (s *Store[K, V, F]) lock(hash uint64) *stripe[K, F] {
	st := &s.stripes[s.StripeOf(hash)]
	st.mu.Lock()
	return st
}

// newID returns the ID for a key that arrives, or whose cost changes.
func (st *stripe[K, F]) newID(hash uint64) policy.ID {
	st.serial++
	return policy.NewID(hash, st.serial)
}

// visit calls f with each stripe in turn, locked.
func (s *Store[K, V, F]) visit(f func(i int, st *stripe[K, F])) {
	for i := range s.stripes {
		s.with(i, func(st *stripe[K, F]) { f(i, st) })
	}
}

func (s *Store[K, V, F]) with(i int, f func(*stripe[K, F])) {
	st := &s.stripes[i]
	st.mu.Lock()
	defer st.mu.Unlock()
	f(st)
}
