package store

import (
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
)

// This file is the store as the policy sees it: it implements policy.Store.

// An Urgency says how full an outbox is.
type Urgency uint8

// The urgencies.
const (
	Later Urgency = iota
	Soon          // a batch is ready: hand it over, if that needs no waiting
	Now           // the writer must not return before it is handed over
)

const (
	// batchSize trades the cost of the policy's lock against the time that one
	// write spends on eviction.
	batchSize  = 32
	maxBatches = 4 // in one outbox
)

// SetSlack bounds the total cost that the policy has not heard of, apart from
// the writes in progress. Each outbox gets a share, and so does the batch that
// the policy is working on.
func (s *Store[K, V, F]) SetSlack(cost int64) { s.outboxLimit.Store(cost / int64(len(s.stripes)+1)) }

func (s *Store[K, V, F]) arrive(st *stripe[K, F], id policy.ID, cost int64) Urgency {
	if len(st.outbox) == 0 {
		st.hasArrivals.Store(true)
	}
	st.outbox = append(st.outbox, policy.Arrival{ID: id, Cost: cost})
	st.outboxCost += cost
	st.cost += cost
	switch limit := s.outboxLimit.Load(); {
	case st.outboxCost > limit || len(st.outbox) >= maxBatches*batchSize:
		return Now
	case st.outboxCost > limit-limit/3 || len(st.outbox) >= batchSize:
		return Soon
	}
	return Later
}

// departures are told to the policy at once, not in batches, or else it would
// evict from a cache that has room.
type departures struct{ entries, cost atomic.Int64 }

func (s *Store[K, V, F]) depart(st *stripe[K, F], entries int, cost int64) {
	st.cost -= cost
	s.departures.entries.Add(int64(entries))
	s.departures.cost.Add(cost)
}

// Stripes implements policy.Store.
func (s *Store[K, V, F]) Stripes() int { return len(s.stripes) }

// Arrivals implements policy.Store.
func (s *Store[K, V, F]) Arrivals(stripe int) []policy.Arrival {
	st := &s.stripes[stripe]
	if !st.hasArrivals.Load() {
		return nil
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.hasArrivals.Store(false)
	s.arrivals = append(s.arrivals[:0], st.outbox...)
	st.outbox, st.outboxCost = st.outbox[:0], 0
	return s.arrivals
}

// Departures implements policy.Store.
func (s *Store[K, V, F]) Departures() (entries int, cost int64) {
	d := &s.departures
	if d.entries.Load() == 0 && d.cost.Load() == 0 {
		return 0, 0 // without a write to their cache line
	}
	return int(d.entries.Swap(0)), d.cost.Swap(0)
}

// Find implements policy.Store.
func (s *Store[K, V, F]) Find(id policy.ID) *policy.Node {
	if e, _ := s.values(id.Hash()).Load().findID(id); e != nil {
		return &e.Node
	}
	return nil
}

// Evict implements policy.Store.
func (s *Store[K, V, F]) Evict(id policy.ID) (cost int64) {
	st := s.lock(id.Hash())
	defer st.mu.Unlock()
	x := s.values(id.Hash())
	e, at := x.Load().findID(id)
	if e == nil {
		return 0
	}
	x.remove(at, id.Hash(), s.config.Lifetimes)
	cost = e.Cost()
	st.cost -= cost
	why := s.orExpired(Evicted, e, Unread)
	if why == Evicted {
		st.costEvicted += uint64(cost)
	}
	s.overtake(st, e.Key, why)
	s.orphan(st, e.Key, why)
	s.queue(s.exit(st, e, why))
	s.check(id.Hash())
	return cost
}
