package store

import (
	"errors"
	"fmt"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/internal/invariants"
)

// check panics if a hash's stripe, which is locked, is inconsistent. It compiles
// to nothing without the invariants build tag.
func (s *Store[K, V, F]) check(hash uint64) {
	if invariants.Enabled && invariants.Due(uint64(s.values(hash).Load().size())) {
		if err := s.verifyStripe(s.StripeOf(hash)); err != nil {
			panic(err)
		}
	}
}

// Verify checks that each stripe's buckets, filter, deadlines and cost agree.
func (s *Store[K, V, F]) Verify() (err error) {
	s.visit(func(i int, _ *stripe[K, F]) { err = errors.Join(err, s.verifyStripe(i)) })
	return err
}

func (s *Store[K, V, F]) verifyStripe(i int) error {
	t, n, cost := s.tables.Load().values[i].Load(), 0, int64(0)
	for e := range t.all {
		found, at := t.find(e.ID.Hash(), e.Key)
		due := e.reclaimAt(s.config.Lifetimes)
		switch group := at.bucket / groupBuckets; {
		case found != e || s.Hash(e.Key) != e.ID.Hash():
			return fmt.Errorf("store: key %v cannot be found", e.Key)
		case !t.filter.Contains(e.ID.Hash()):
			return fmt.Errorf("store: the filter denies key %v", e.Key)
		case due != clock.Never && (t.deadlines.groups == nil || t.deadlines.blocks[group/blockGroups] > due):
			return fmt.Errorf("store: key %v has lost its deadline", e.Key)
		}
		n, cost = n+1, cost+e.Cost()
	}
	if n != t.size() || t != nil && t.filter.Len() != n || cost != s.stripes[i].cost {
		return fmt.Errorf("store: stripe %d has %d entries of cost %d, but records %d and %d, or its filter differs",
			i, n, cost, t.size(), s.stripes[i].cost)
	}
	return nil
}
