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
	// A refresh has no caller to help with the value that it replaces.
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
	f := &load.Flight[K, V]{
		Key: c.store.KeyOf(e), Load: by.load,
		Hash: e.ID.Hash(), Cost: c.costAfter(e), TTL: t.TTL, RefreshAt: &t.RefreshAt,
	}
	c.store.Claim(f.Hash, f.Key, func(current *load.Flight[K, V]) *load.Flight[K, V] {
		if current != nil || c.store.Lookup(f.Hash, f.Key) != e {
			return nil
		}
		q.Add(f)
		return f
	})
	q.Submit()
}
