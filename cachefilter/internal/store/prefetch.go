package store

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"

// Go has no prefetch instruction, so this file loads words and drops them. The loads
// do not depend on each other, and the processor overlaps their cache misses.

// Prefetch brings the buckets of these hashes into the processor's cache, and then the
// entries that are likely to have them. It implements policy.Store.
func (s *Store[K, V, F]) Prefetch(ids []policy.ID) {
	for _, id := range ids {
		if t := s.values(id.Hash()).Load(); t != nil {
			t.prefetchBucket(id.Hash())
		}
	}
	for _, id := range ids {
		if t := s.values(id.Hash()).Load(); t != nil {
			b := &t.buckets[homeOf(id.Hash(), len(t.buckets))]
			if marks := tagged(b.control.Load(), id.Hash()); marks != 0 {
				b.slots[firstMarked(marks)].Load().prefetch()
			}
		}
	}
}

func (t *table[K, V]) prefetchBucket(hash uint64) {
	t.buckets[homeOf(hash, len(t.buckets))].control.Load()
}

func (e *Entry[K, V]) prefetch() {
	if e != nil {
		e.Cost()
	}
}

// prefetchEntries is for a walk that has work to do between one entry and the next.
func prefetchEntries[K comparable, V any](buckets []bucket[K, V]) {
	for i := range buckets {
		for slot := range bucketSlots {
			buckets[i].slots[slot].Load().prefetch()
		}
	}
}
