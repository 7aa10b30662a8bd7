package cachefilter

import "context"

// refresh starts a reload of e in the background, unless one is under way. If
// MaxLoads are running, it leaves that to a later read.
func (c *Cache[K, V]) refresh(e *entry[K, V]) {
	if !c.slots.tryAcquire() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	due := instant(e.timer.refreshAt.Load()) <= c.now()
	c.postponeRefresh(e)
	if !due || c.closed.Load() || c.flights[e.key] != nil || c.contents.Load().index.find(e.hash, e.key) != e {
		c.slots.release()
		return
	}
	f := c.addFlight(c.startLoad(context.Background(), refreshLoad), e.key)
	f.waiters++ // it runs even if those who join it leave
}

func (c *Cache[K, V]) postponeRefresh(e *entry[K, V]) {
	if e != nil {
		e.timer.refreshAt.Store(int64(c.now().plus(c.config.RefreshAfter)))
	}
}
