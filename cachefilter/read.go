package cachefilter

import (
	"context"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// Get returns the value for key, if it is cached. It takes no lock and does not
// allocate, unless it starts a refresh.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	if e := c.read(c.store.Hash(key), key, nil); e != nil {
		return e.Value, true
	}
	var zero V
	return zero, false
}

// A caller is what a read brings for a load or refresh that it may start.
type caller[V any] struct {
	ctx  context.Context
	load func(context.Context) (V, error) // nil for the configured loaders
}

// read returns the entry to serve, or nil, and counts the lookup.
func (c *Cache[K, V]) read(hash uint64, key K, by *caller[V]) *store.Entry[K, V] {
	if !c.store.MayContain(hash) {
		c.lookups.count(shortcut)
		return nil
	}
	asOf := c.currentAsOf()
	e := c.store.Lookup(hash, key)
	if e == nil {
		c.lookups.count(falsePositive)
		return nil
	}
	if c.timers || e.Expires != clock.Never {
		now := c.clock.Now()
		if now >= e.Expires || c.timers && !c.useTimed(e, now, asOf, by) {
			c.lookups.count(outdated)
			return nil
		}
	}
	e.Touch()
	c.lookups.count(hit)
	return e
}

// useTimed reports whether an entry with Timers may be served, and if so
// records the use.
func (c *Cache[K, V]) useTimed(e *store.Entry[K, V], now, asOf clock.Instant, by *caller[V]) bool {
	if now >= c.endOf(e, asOf) {
		return false
	}
	c.markUsed(e, now)
	if now >= clock.Instant(e.Timers().RefreshAt.Load()) {
		c.refresh(e, now, by)
	}
	return true
}

// GetTTL returns the time left to key's value, or 0 if it does not expire, and
// whether the key is cached. It does not count as a read for IdleTTL.
func (c *Cache[K, V]) GetTTL(key K) (time.Duration, bool) {
	e, now := c.peek(c.store.Hash(key), key)
	if e == nil {
		return 0, false
	}
	if end := e.End(c.lifetimes); end != clock.Never {
		return end.Sub(now), true
	}
	return 0, true
}

// MayContain returns the filter's answer alone. A false is certain.
func (c *Cache[K, V]) MayContain(key K) bool { return c.store.MayContain(c.store.Hash(key)) }
