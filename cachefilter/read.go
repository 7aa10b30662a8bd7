package cachefilter

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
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
	leaseEnd := clock.Instant(c.leaseEnd.Load()) // before the entry; see currentAsOf
	// This is the store's Hash and MayContain, spelled out: each call would add a tenth to a miss.
	hash = maphash.Comparable(c.store.Seed(), key) & policy.HashMask
	view := c.store.View(hash)
	if filter := view.Filter(); filter == nil || !filter.Contains(hash) {
		if c.policy.Watches(hash) {
			c.policy.Missed(hash)
		}
		c.lookups.Count(tally.Shortcut)
		return value, false, hash
	}
	e := view.Lookup(hash, key)
	if e == nil {
		c.lookups.Count(tally.FalsePositive)
		return value, false, hash
	}
	if end := min(e.Expires, leaseEnd); c.tracksReads {
		e = c.useTracked(e, end, by)
	} else if end != clock.Never && c.clock.NowFor(end) >= end {
		e = c.peek(hash, key) // the lease may have been renewed
	}
	if e == nil {
		c.lookups.Count(tally.Outdated)
		return value, false, hash
	}
	e.Touch()
	value = e.Value
	c.lookups.Count(tally.Hit)
	return value, true, hash
}

// useTracked returns the entry to serve, or nil, and records the read for IdleTTL and
// RefreshAfter. e may be served until end, if it is not idle.
func (c *Cache[K, V]) useTracked(e *store.Entry[K, V], end clock.Instant, by *caller[V]) *store.Entry[K, V] {
	end = min(end, e.End(c.lifetimes))
	now := c.clock.NowFor(min(end, clock.Instant(e.Timers().RefreshAt.Load())))
	if now >= end {
		if e = c.peek(e.ID.Hash(), e.Key); e == nil {
			return nil
		}
	}
	c.markUsed(e, now)
	if now >= clock.Instant(e.Timers().RefreshAt.Load()) {
		c.refresh(e, now, by)
	}
	return e
}

// GetTTL returns the time left to key's value, or 0 if it does not expire, and
// whether the key is cached. It does not count as a read for IdleTTL.
func (c *Cache[K, V]) GetTTL(key K) (time.Duration, bool) {
	now := c.clock.Now() // first, so that some time is left
	e := c.peek(c.store.Hash(key), key)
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
