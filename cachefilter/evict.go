package cachefilter

// A ranker is replaced when the number of entries has drifted this far from
// the one that it was sized for.
const (
	maxRankerOverload  = 3
	maxRankerUnderload = 8
)

// Wait returns when the cost is within MaxCost, expired entries are reclaimed,
// and OnEvict has finished with every value that left before the call. Writes
// that run beside it may leave the cache over budget again.
//
// A value is readable as soon as Set returns, so reads need no Wait.
func (c *Cache[K, V]) Wait() {
	c.tidy()
	c.awaitCallbacks()
}

// tidy does the work that is due now. It leaves what arrives meanwhile, or else
// a flood of writes could keep it busy for ever.
func (c *Cache[K, V]) tidy() {
	c.expire()

	c.mu.Lock()
	due, admitted := c.policy.owed(), c.policy.admitted
	c.mu.Unlock()
	for more := true; more; {
		var gone exits[K, V]
		c.turn.Lock()
		c.mu.Lock()
		if c.policy.hasWork() {
			due -= c.evict(&gone)
		}
		more = c.policy.hasWork() && (due > 0 || c.policy.admitted == admitted)
		c.wakeForEviction()
		c.mu.Unlock()
		c.turn.Unlock()
		c.notify(&gone)
	}
}

// unlockAndCatchUp releases mu after a write that may have added cost. If
// eviction is too far behind, the writer does some, which bounds the overshoot.
func (c *Cache[K, V]) unlockAndCatchUp(gone *exits[K, V]) {
	if !c.shedFlood(gone) {
		c.mu.Unlock()
		c.turn.Lock()
		c.mu.Lock()
		for !c.shedFlood(gone) {
			c.evict(gone)
		}
		c.turn.Unlock()
	}
	c.wakeForEviction()
	c.mu.Unlock()
}

// shedFlood evicts what needs no round, and reports whether that was enough.
func (c *Cache[K, V]) shedFlood(gone *exits[K, V]) bool {
	for c.policy.behind() {
		e := c.policy.shed()
		if e == nil {
			return false
		}
		c.evicted(e, gone)
	}
	return true
}

// evict runs one round, and returns the cost that it offered. The caller holds
// turn and mu; evict releases mu while ristretto works.
func (c *Cache[K, V]) evict(gone *exits[K, V]) (offered int64) {
	p, resize := &c.policy, 0
	if p.owed() > 0 {
		n := p.expectedEntries()
		if c.ranker == nil || n > c.ranker.entries*maxRankerOverload || n < c.ranker.entries/maxRankerUnderload {
			p.restart(n)
			resize = n
		}
	}
	p.plan(&c.round)

	c.mu.Unlock()
	if resize > 0 {
		c.ranker.close()
		c.ranker = newRanker(resize)
	}
	losers := c.ranker.run(&c.round)
	c.mu.Lock()

	t := c.contents.Load()
	for _, l := range losers {
		if e := p.lost(&t.index, l); e != nil {
			c.evicted(e, gone)
		}
	}
	c.check()
	for _, o := range c.round.offers {
		offered += o.cost
	}
	return offered
}

// evicted removes an entry that the policy has let go. The caller holds mu.
func (c *Cache[K, V]) evicted(e *entry[K, V], gone *exits[K, V]) {
	c.contents.Load().remove(e)
	c.retire(e, Evicted, gone)
}
