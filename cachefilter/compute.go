package cachefilter

import (
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// An Op tells [Cache.Compute] what to do with a key.
type Op uint8

// The operations.
const (
	Keep   Op = iota // leave the key as it is
	Store            // store the value
	Remove           // as Del does
)

// Compute changes key's value atomically, and returns what is cached afterwards.
// f is given the value, if there is one, and runs exactly once, unless the cache
// is closed. If it panics, nothing changes.
//
// The Computes of one key run one after another. f holds up nothing else. It may
// read the cache, but must not write, load or Wait. Another write of the key that comes while f
// runs does not wait: it counts as coming just after, and so it wins. A load
// under way is not stored over the result.
//
// Store keeps an existing value's deadline, so that a rate window ends, unless
// TTLFunc is set. It keeps its cost, unless Cost is set. A value is refused as
// by [Cache.Set].
func (c *Cache[K, V]) Compute(key K, f func(old V, found bool) (V, Op)) (value V, cached bool) {
	if c.closed.Load() {
		return value, false
	}
	hash, asOf, op := c.store.Hash(key), c.currentAsOf(), Keep
	r := c.store.Compute(hash, key, func(old *store.Entry[K, V], doubts store.Doubts) store.Action[K, V] {
		now, end := store.Unread, clock.Never
		if old != nil {
			end = c.endOf(old, asOf)
		}
		if c.timers || c.config.TTL > 0 || c.config.TTLFunc != nil || end != clock.Never {
			now = c.nowFor(c.config.TTL, end)
		}
		if cached = old != nil && now < end; cached {
			value = old.Value
			old.Touch()
			c.markUsed(old, now)
		} else {
			old = nil
			if c.policy.Watches(hash) {
				c.policy.Missed(hash)
			}
		}
		var next V
		switch next, op = f(value, cached); op {
		case Store:
			value = next
			if e := c.successor(hash, key, next, old, doubts, now); e != nil {
				return store.Action[K, V]{Write: true, Entry: e, Now: now}
			}
			return store.Action[K, V]{Write: true, Cause: store.Replaced, Doubts: c.afterChange()}
		case Remove:
			return store.Action[K, V]{Write: true, Cause: store.Deleted, Doubts: c.afterChange()}
		}
		return store.Action[K, V]{}
	})
	c.finishWrite(hash, &r)
	if op == Remove || op == Store && !r.Stored {
		return *new(V), false
	}
	return value, cached || r.Stored
}

// successor returns the entry for a value that was computed from old, or from
// nothing if that is nil. It returns nil if the value is refused.
func (c *Cache[K, V]) successor(hash uint64, key K, value V, old *store.Entry[K, V], doubts store.Doubts, now clock.Instant) *store.Entry[K, V] {
	e := c.newEntry(hash, key, value, c.costAfter(old), c.ttlOf(key, value, c.config.TTL), now)
	if e == nil {
		return nil
	}
	if c.lifetimes.Idle > 0 {
		c.markUsed(e, c.clock.Recent()) // f may have taken long
	}
	if old != nil && c.config.TTLFunc == nil {
		e.Expires = old.Expires
	}
	if e.Expires = doubts.Given.Limit(e.Expires); old == nil {
		return e
	}
	// The value is no fresher than the one that it was made from.
	e.Expires = doubts.Loaded.Limit(e.Expires)
	if c.timers {
		t, was := e.Timers(), old.Timers()
		t.Born, t.TTL = was.Born, was.TTL
		t.RefreshAt.Store(was.RefreshAt.Load())
	}
	return e
}

// costAfter returns the cost for a value that follows old, as Set takes it.
func (c *Cache[K, V]) costAfter(old *store.Entry[K, V]) int64 {
	if old == nil || c.config.Cost != nil {
		return 0
	}
	return old.Cost()
}
