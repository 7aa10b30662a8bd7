package cachefilter

import "sync/atomic"

// negatives is the exact set of keys that a load did not find. It is apart from
// the values, so junk evicts none of them. Its methods that write need Cache.mu.
type negatives[K comparable] struct {
	index atomic.Pointer[index[K, struct{}]] // nil until the first key
	order queue[K, struct{}]                 // all share one TTL, so also by expiry
}

func (n *negatives[K]) find(hash uint64, key K) *entry[K, struct{}] {
	if x := n.index.Load(); x != nil {
		return x.find(hash, key)
	}
	return nil
}

// remember adds a key that is not in the set.
func (n *negatives[K]) remember(hash uint64, key K, born, expires instant, limit int) {
	if n.order.len >= limit {
		n.dropOldest()
	}
	if n.index.Load() == nil {
		n.index.Store(new(index[K, struct{}]))
	}
	e := newTimedEntry[K, struct{}](born, expires)
	e.key, e.hash = key, hash
	n.index.Load().insert(e)
	n.order.push(e)
}

func (n *negatives[K]) forget(hash uint64, key K) {
	if e := n.find(hash, key); e != nil {
		n.remove(e)
	}
}

func (n *negatives[K]) dropOldest() { n.remove(n.order.front) }

func (n *negatives[K]) remove(e *entry[K, struct{}]) {
	n.index.Load().remove(e)
	n.order.remove(e)
}

func (n *negatives[K]) soonest() instant {
	if n.order.len == 0 {
		return never
	}
	return n.order.front.timer.expires
}

func (n *negatives[K]) clear() {
	n.index.Store(nil)
	n.order = queue[K, struct{}]{}
}

// knownMissing reports whether a recent load found that key does not exist.
func (c *Cache[K, V]) knownMissing(hash uint64, key K) bool {
	if c.config.NegativeTTL == 0 {
		return false
	}
	asOf := c.currentAsOf() // before the entry, as in vet
	e := c.negatives.find(hash, key)
	return e != nil && c.fresh(e.timer, c.now(), asOf)
}
