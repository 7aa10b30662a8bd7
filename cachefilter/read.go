package cachefilter

import (
	"context"
	"iter"
	"time"
)

// Get returns the value for key, if it is cached. It takes no lock and does not
// allocate, unless it starts a refresh.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	value, err := c.read(nil, key, nil) //nolint:staticcheck // only a load needs a context
	return value, err == nil
}

// read is the body of both Get and GetOrLoad, which inline into their callers.
// So a hit is one call either way. The key to load is a separate argument, so
// that Get's does not escape and Get(string(b)) need not allocate.
func (c *Cache[K, V]) read(ctx context.Context, key K, orLoad *K) (value V, err error) {
	hash, t := c.hash(key), c.contents.Load()
	outcome := shortcut
	if c.skipFilter || t.filter.Load().ContainsHash(hash) {
		outcome = falsePositive
		e := t.index.find(hash, key)
		if e != nil && e.timer != nil {
			e, outcome = c.readTimed(e), outdated
		}
		if e != nil {
			e.touch()
			c.lookups.count(hit)
			return e.value, nil
		}
	}
	c.lookups.count(outcome)
	if orLoad != nil {
		return c.loadOne(ctx, *orLoad)
	}
	return value, ErrNotFound
}

func (c *Cache[K, V]) readTimed(e *entry[K, V]) *entry[K, V] {
	e, now := c.vet(e)
	if e != nil && now >= instant(e.timer.refreshAt.Load()) {
		c.refresh(e)
	}
	return e
}

// vet returns the entry that may be served in place of e, which has a timer,
// or nil.
func (c *Cache[K, V]) vet(e *entry[K, V]) (*entry[K, V], instant) {
	now, asOf := c.now(), never
	if c.fed {
		// The lease speaks only for what is still cached after it was read.
		asOf = c.currentAsOf()
		e = c.contents.Load().index.find(e.hash, e.key)
	}
	if e == nil || !c.fresh(e.timer, now, asOf) {
		return nil, now
	}
	return e, now
}

func (c *Cache[K, V]) fresh(t *timer, now, asOf instant) bool {
	return now < t.expires && now-max(t.born, asOf) < instant(c.config.MaxLag)
}

// peek is a read that does not count.
func (c *Cache[K, V]) peek(hash uint64, key K) (e *entry[K, V], now instant) {
	if e = c.contents.Load().index.find(hash, key); e == nil || e.timer == nil {
		return e, 0
	}
	return c.vet(e)
}

// GetTTL returns the time left to key's value, or 0 if it does not expire, and
// whether the key is cached.
func (c *Cache[K, V]) GetTTL(key K) (time.Duration, bool) {
	e, now := c.peek(c.hash(key), key)
	if e == nil || !e.expiring() {
		return 0, e != nil
	}
	return time.Duration(e.timer.expires - now), true
}

// MayContain returns the filter's answer alone. A false is certain.
func (c *Cache[K, V]) MayContain(key K) bool {
	return c.contents.Load().filter.Load().ContainsHash(c.hash(key))
}

// Len returns the number of entries. An expired one is counted until it is
// reclaimed, a tenth of a second later.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents.Load().len
}

// All yields the entries in no order, without counting as a use of them. It
// holds no lock, so the loop may call the cache. A key that is cached
// throughout is yielded once, and each value is current when it is yielded.
func (c *Cache[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for shard := range indexShards {
			for seen := range c.contents.Load().index.entriesOf(shard) {
				if e, _ := c.peek(seen.hash, seen.key); e != nil && !yield(e.key, e.value) {
					return
				}
			}
		}
	}
}
