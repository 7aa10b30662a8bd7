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
			for i, e := range entries {
				if int(ranks[i]) == rank && !yield(e) {
					return
				}
			}
		}
	})
}

// current looks each key up again, since the loop's body may have run for long.
func (c *Cache[K, V]) current(entries iter.Seq[*store.Entry[K, V]]) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for seen := range entries {
			if e := c.peek(seen.ID.Hash(), seen.Key); e != nil && !yield(c.store.KeyOf(e), e.Value) {
				return
			}
		}
	}
}
