package cachefilter

import (
	"container/list"
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// closeGrace is how long Close waits for loaders to notice their contexts.
const closeGrace = time.Second

// dispatcher keeps the loads within MaxLoads. One that waits has no goroutine.
// Cache.mu guards it.
type dispatcher[K comparable, V any] struct {
	waiting list.List                // of *load, oldest first
	running map[*load[K, V]]struct{} // those whose loader has not returned
	count   atomic.Int64             // len(running), for readers
	drained chan struct{}            // closed when none is running after Close
}

func (c *Cache[K, V]) hasFreeSlot() bool { return c.loads.count.Load() < int64(c.config.MaxLoads) }

// queueLoad returns a load that waits. The caller holds mu, adds the flights,
// and then calls dispatch.
func (c *Cache[K, V]) queueLoad(ctx context.Context, kind loadKind) *load[K, V] {
	l := &load[K, V]{kind: kind, values: context.WithoutCancel(ctx), done: make(chan struct{})}
	l.queued = c.loads.waiting.PushBack(l)
	return l
}

func (c *Cache[K, V]) unqueue(l *load[K, V]) {
	if l.queued != nil {
		c.loads.waiting.Remove(l.queued)
		l.queued = nil
	}
}

// dispatch starts as many waiting loads as may run, each with the keys that are
// still wanted. The caller holds mu.
func (c *Cache[K, V]) dispatch() {
	for c.loads.waiting.Len() > 0 && c.hasFreeSlot() {
		l := c.loads.waiting.Front().Value.(*load[K, V])
		c.unqueue(l)
		l.flights = slices.DeleteFunc(l.flights, func(f *flight[K, V]) bool { return f.waiters == 0 })
		ctx, cancel := context.WithTimeout(l.values, c.config.LoadTimeout)
		l.born, l.cancel = c.now(), cancel
		c.loads.running[l] = struct{}{}
		c.loads.count.Add(1)
		c.counts.loads++
		go c.runLoad(ctx, l)
	}
}

// vacate gives the slot of a loader that has returned to the next load. The
// caller holds mu.
func (c *Cache[K, V]) vacate(l *load[K, V]) {
	delete(c.loads.running, l)
	if c.loads.count.Add(-1) == 0 && c.closed.Load() {
		close(c.loads.drained)
	}
	c.dispatch()
}

// closeToWrites makes every later write and load fail, and ends the loads that
// are under way.
func (c *Cache[K, V]) closeToWrites() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed.Store(true)
	for c.loads.waiting.Len() > 0 {
		c.abort(c.loads.waiting.Front().Value.(*load[K, V]), ErrClosed)
	}
	for l := range c.loads.running {
		c.abort(l, ErrClosed)
		l.cancel()
	}
	if len(c.loads.running) == 0 {
		close(c.loads.drained)
	}
}

func (c *Cache[K, V]) awaitLoaders() {
	grace := time.NewTimer(closeGrace)
	defer grace.Stop()
	select {
	case <-c.loads.drained:
	case <-grace.C:
	}
}
