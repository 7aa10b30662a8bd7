package cachefilter

import (
	"iter"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// All yields the entries in no order, without counting as a use of them. It
// holds no lock, so the loop may call the cache. A key that is cached
// throughout is yielded once, and each value is current when it is yielded.
func (c *Cache[K, V]) All() iter.Seq2[K, V] { return c.current(c.store.All) }

// Hottest is [Cache.All] with, roughly, the entries most worth keeping first.
// Save their keys before a deploy, and load them with GetOrLoadMany after it.
// It looks at every entry before it yields the first, and takes 9 bytes for each.
func (c *Cache[K, V]) Hottest() iter.Seq2[K, V] {
	return c.current(func(yield func(*store.Entry[K, V]) bool) {
		entries := slices.AppendSeq(make([]*store.Entry[K, V], 0, c.Len()), c.store.All)
		ranks := make([]uint8, len(entries))
		for i, e := range entries {
			ranks[i] = uint8(e.Rank())
		}
		for rank := policy.Ranks - 1; rank >= 0; rank-- {
			if !yieldRank(entries, ranks, uint8(rank), yield) {
				return
			}
		}
	})
}

// yieldRank touches a few entries together before it yields them. That overlaps
// their cache misses, which the reading of the clock for each would keep apart.
func yieldRank[K comparable, V any](entries []*store.Entry[K, V], ranks []uint8, rank uint8, yield func(*store.Entry[K, V]) bool) bool {
	batch := make([]*store.Entry[K, V], 0, 64)
	for i := 0; i < len(entries); batch = batch[:0] {
		for ; i < len(entries) && len(batch) < cap(batch); i++ {
			if ranks[i] == rank {
				batch = append(batch, entries[i])
				entries[i].Rank()
			}
		}
		for _, e := range batch {
			if !yield(e) {
				return false
			}
		}
	}
	return true
}

// current looks each key up again, since the loop's body may have run for long.
func (c *Cache[K, V]) current(entries iter.Seq[*store.Entry[K, V]]) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for seen := range entries {
			if e, _ := c.peek(seen.ID.Hash(), seen.Key); e != nil && !yield(c.store.KeyOf(e), e.Value) {
				return
			}
		}
	}
}
