package store

import (
	"sync"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
)

// A stripe is what the writers of some keys share. A Set or Compute that keeps
// the cost writes only its first 56 bytes. Those are one cache line, also where
// the allocator has put its header in front.
type stripe[K comparable, F any] struct {
	mu sync.Mutex // guards the rest, and the stripe's tables

	turns     *turn[K] // a list
	costAdded uint64
	left      [Causes]uint64 // values

	claims      claims[K, F]
	doubts      *doubtSets // nil if there are none
	outbox      []policy.Arrival
	outboxCost  int64
	cost        int64
	costEvicted uint64
	serial      uint16
	hasArrivals atomic.Bool // so that an empty outbox needs no lock

	undelivered *sync.WaitGroup // the exits since the last AwaitExits, or nil
	_           [cacheLine - 32]byte
}

func (s *Store[K, V, F]) stripeOf(hash uint64) *stripe[K, F] { return &s.stripes[s.StripeOf(hash)] }

// lock returns a hash's stripe, locked. The caller unlocks it.
func (s *Store[K, V, F]) lock(hash uint64) *stripe[K, F] {
	st := s.stripeOf(hash)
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
