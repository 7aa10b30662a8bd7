package store

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"

// Go has no prefetch instruction, so this file loads words and drops them. The loads
// do not depend on each other, and the processor overlaps their cache misses.

// BatchSize is how many keys are looked up together.
const BatchSize = 64

// Prefetch implements policy.Store.
func (s *Store[K, V, F]) Prefetch(ids []policy.ID) {
	var likely [BatchSize]*Entry[K, V]
	s.Guess(ids[:min(len(ids), BatchSize)], &likely)
}

// Guess finds the entry that most likely has each ID's hash, or nil, and brings it into the
// processor's cache. Nine guesses in ten are right for a key that is stored.
func (s *Store[K, V, F]) Guess(ids []policy.ID, likely *[BatchSize]*Entry[K, V]) {
	var homes [BatchSize]*bucket[K, V]
	var controls [BatchSize]uint64
	for i, id := range ids {
		if t := s.values(id.Hash()).Load(); t != nil {
			homes[i] = &t.buckets[homeOf(id.Hash(), len(t.buckets))]
			controls[i] = homes[i].control.Load()
		}
	}
	for i, id := range ids {
		var e *Entry[K, V]
		if marks := tagged(controls[i], id.Hash()); marks != 0 {
			e = homes[i].slots[firstMarked(marks)].Load()
			e.prefetch()
		}
		likely[i] = e
	}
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
