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
	if by == nil {
		by = &caller[V]{ctx: context.Background()}
	}
	dueBy := now
	if readAt, nested := load.ReadTime(by.ctx); nested {
		dueBy = c.clock.Instant(readAt)
	}
	t := e.Timers()
	if due := t.RefreshAt.Load(); due > int64(dueBy) || !t.RefreshAt.CompareAndSwap(due, int64(now.Plus(c.config.RefreshAfter))) {
		return // it is not due, or another reader was first
	}
	q := c.loads.NewRequest(by.ctx, load.Refresh)
	f := c.newFlight(&q, e.ID.Hash(), e.Key, by)
	f.cost, f.ttl, f.refreshes, f.oldBorn = c.costAfter(e), t.TTL, true, t.Born
	for seen := (keyState[K, V]{Entry: e}); seen.Entry == e && seen.Claim == nil; {
		if f.doubt = seen.Doubt; c.store.Claim(f.hash, f, &seen) {
			q.Refresh(&f.Flight)
			return
		}
	}
}
