package cachefilter

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// Get returns the value for key, if it is cached. It takes no lock and does not
// allocate, unless it starts a refresh.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	value, ok, _ = c.read(key, nil)
	return
}

// A caller is what a read brings for a load or refresh that it may start.
type caller[V any] struct {
	ctx  context.Context
	load func(context.Context) (V, error) // nil for the configured loaders
}

// read is the body of every lookup that counts. Get inlines into its caller.
func (c *Cache[K, V]) read(key K, by *caller[V]) (value V, ok bool, hash uint64) {
	asOf := clock.Never
	if c.fed {
		asOf = c.currentAsOf()
	}
	// This is the store's Hash and MayContain, spelled out: each call would add a tenth to a miss.
	hash = maphash.Comparable(c.store.Seed(), key) & policy.HashMask
	view := c.store.View(hash)
	if filter := view.Filter(); filter == nil || !filter.Contains(hash) {
		if c.policy.Watches(hash) {
			c.policy.Missed(hash)
		}
		c.lookups.count(shortcut)
		return value, false, hash
	}
	outcome := hit
	switch e := view.Lookup(hash, key); {
	case e == nil:
		outcome = falsePositive
	case c.timers && !c.useTimed(e, asOf, by):
		outcome = outdated
	case !c.timers && e.Expires != clock.Never && c.clock.Now() >= e.Expires:
		outcome = outdated
	default:
		e.Touch()
		value, ok = e.Value, true
	}
	c.lookups.count(outcome)
	return value, ok, hash
}

// useTimed reports whether an entry with Timers may be served, and if so
// records the use.
func (c *Cache[K, V]) useTimed(e *store.Entry[K, V], asOf clock.Instant, by *caller[V]) bool {
	now := c.clock.Now()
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
