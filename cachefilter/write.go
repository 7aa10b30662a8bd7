package cachefilter

import "time"

// Set stores a value with the configured TTL. A cost of 0 is worked out by
// Config.Cost. The value is readable when Set returns; if eviction has fallen
// behind, Set first helps it.
//
// Set returns false if the cost is negative or above MaxCost, the key does not
// equal itself, or the cache is closed. Even then the key's old value is gone.
func (c *Cache[K, V]) Set(key K, value V, cost int64) bool {
	return c.SetWithTTL(key, value, cost, c.config.TTL)
}

// SetWithTTL is [Cache.Set] with a lifetime of its own. A ttl of 0 means no
// limit, and a negative one is refused.
func (c *Cache[K, V]) SetWithTTL(key K, value V, cost int64, ttl time.Duration) bool {
	e := c.newEntry(key, value, cost, ttl)
	var gone exits[K, V]
	c.mu.Lock()
	c.fence(e.hash, key)
	stored := c.store(e, &gone)
	c.unlockAndCatchUp(&gone)
	c.notify(&gone)
	return stored
}

// newEntry gives the entry a negative cost if it must not be stored.
func (c *Cache[K, V]) newEntry(key K, value V, cost int64, ttl time.Duration) *entry[K, V] {
	var e *entry[K, V]
	if ttl > 0 || c.fed || c.config.RefreshAfter > 0 {
		now := c.now()
		e = newTimedEntry[K, V](now, now.plus(ttl))
		e.timer.ttl = ttl
		e.timer.refreshAt.Store(int64(now.plus(c.config.RefreshAfter)))
	} else {
		e = new(entry[K, V])
	}
	if cost == 0 && c.config.Cost != nil {
		cost = c.config.Cost(key, value)
	}
	switch {
	case ttl < 0 || !storable(key):
		cost = -1
	case cost == 0:
		cost = 1
	}
	e.key, e.value, e.hash, e.cost = key, value, c.hash(key), cost
	return e
}

// store makes e the entry for its key, or else leaves the key without one. The
// caller holds mu.
func (c *Cache[K, V]) store(e *entry[K, V], gone *exits[K, V]) bool {
	if c.closed.Load() || e.cost < 0 || e.cost > c.policy.budget() {
		c.drop(e.hash, e.key, Replaced, gone)
		return false
	}
	t := c.contents.Load()
	if old := t.index.find(e.hash, e.key); old != nil {
		t.index.replace(old, e)
		c.policy.replace(old, e)
		c.retire(old, Replaced, gone)
	} else {
		t.insert(e)
		c.policy.add(e)
	}
	if e.expiring() {
		c.deadlines.add(e)
		c.wakeForExpiry(e.timer.expires)
	}
	c.check()
	return true
}

// Del removes key's value, or the memory that it does not exist. A load of the
// key that is under way will not be stored.
func (c *Cache[K, V]) Del(key K) {
	hash := c.hash(key)
	var gone exits[K, V]
	c.mu.Lock()
	c.invalidate(hash, key, &gone)
	c.mu.Unlock()
	c.notify(&gone)
}

// invalidate forgets all that is known of a key. The caller holds mu.
func (c *Cache[K, V]) invalidate(hash uint64, key K, gone *exits[K, V]) {
	c.fence(hash, key)
	c.drop(hash, key, Deleted, gone)
}

// fence makes a write win over earlier loads of its key: the one under way,
// and one that found nothing. The caller holds mu.
func (c *Cache[K, V]) fence(hash uint64, key K) {
	if len(c.flights) > 0 {
		delete(c.flights, key)
	}
	c.negatives.forget(hash, key)
}

// drop removes key's entry, if it has one. The caller holds mu.
func (c *Cache[K, V]) drop(hash uint64, key K, why Cause, gone *exits[K, V]) {
	t := c.contents.Load()
	if e := t.index.find(hash, key); e != nil {
		t.remove(e)
		c.policy.remove(e)
		c.retire(e, why, gone)
		c.wakeForEviction()
		c.check()
	}
}

// Clear removes every entry and remembered absence, in one atomic step. Loads
// that are under way will not be stored.
func (c *Cache[K, V]) Clear() {
	var gone exits[K, V]
	c.clear(&gone)
	c.notify(&gone)
}

func (c *Cache[K, V]) clear(gone *exits[K, V]) {
	c.turn.Lock()
	defer c.turn.Unlock()

	c.mu.Lock()
	c.contents.Store(newContents[K, V]())
	c.policy.window.prepend(&c.policy.main)
	c.retireAll(&c.policy.window, gone)
	c.policy, c.deadlines = newPolicy[K, V](c.policy.maxCost), nil
	c.negatives.clear()
	clear(c.flights)
	c.mu.Unlock()

	c.ranker.close()
	c.ranker, c.round = nil, round{}
}

// MaxCost returns the budget.
func (c *Cache[K, V]) MaxCost() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.policy.maxCost
}

// UpdateMaxCost sets the budget, and evicts down to a lower one. With a budget
// under 1 the cache holds nothing.
func (c *Cache[K, V]) UpdateMaxCost(maxCost int64) {
	var gone exits[K, V]
	c.mu.Lock()
	c.policy.setMaxCost(max(maxCost, 0))
	c.unlockAndCatchUp(&gone)
	c.notify(&gone)
}

// RemainingCost returns the budget less the cost of the entries. It is negative
// while eviction is behind.
func (c *Cache[K, V]) RemainingCost() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.policy.maxCost - c.policy.cost()
}
