package cachefilter

import "context"

// refresh starts a reload of e in the background, unless one is under way. If
// MaxLoads are running, it leaves that to a later read.
func (c *Cache[K, V]) refresh(e *entry[K, V]) {
	if !c.hasFreeSlot() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasFreeSlot() || c.now() < instant(e.timer.refreshAt.Load()) {
		return
	}
	c.postponeRefresh(e)
	if c.closed.Load() || c.flights[e.key] != nil || c.contents.Load().index.find(e.hash, e.key) != e {
		return
	}
	f := c.addFlight(c.queueLoad(context.Background(), refreshLoad), e.key)
	if f.ttl = e.timer.ttl; c.config.Cost == nil {
		f.cost = e.cost
	}
	f.waiters++ // it runs although no caller waits
	c.dispatch()
}

func (c *Cache[K, V]) postponeRefresh(e *entry[K, V]) {
	if e != nil {
		e.timer.refreshAt.Store(int64(c.now().plus(c.config.RefreshAfter)))
	}
}
