package cachefilter

import (
	"context"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// refresh starts a reload of e in the background, unless one is under way. by is
// nil for a Get.
func (c *Cache[K, V]) refresh(e *store.Entry[K, V], now clock.Instant, by *caller[V]) {
	// Refreshes pause while OnEvict is behind, since each would add to its backlog.
	if c.notifier.behind() {
		return
	}
	t := e.Timers()
	if due := t.RefreshAt.Load(); due > int64(now) || !t.RefreshAt.CompareAndSwap(due, int64(now.Plus(c.config.RefreshAfter))) {
		return // another reader was first
	}
	if by == nil {
		by = &caller[V]{ctx: context.Background()}
	}
	q := c.loads.NewRequest(by.ctx, load.Refresh)
	hash, key := e.ID.Hash(), c.store.KeyOf(e)
	c.store.Claim(hash, key, func(current *load.Flight[K, V]) *load.Flight[K, V] {
		if current != nil || c.store.Lookup(hash, key) != e {
			return nil
		}
		f := q.Add(key, by.load)
		f.Hash, f.Cost, f.TTL, f.RefreshAt = hash, c.costAfter(e), t.TTL, &t.RefreshAt
		return f
	})
	q.Submit()
}
