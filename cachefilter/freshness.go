package cachefilter

import (
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// This file has the rules on how long a value or an absence may be served.

// currentAsOf returns the instant up to which the cache has heard of every
// change to the Source's store. With no other writers, that is for ever.
//
// Read it before the entry. In the other order, the feed could remove the entry
// and pass a barrier in between, and the old value would look current.
//
// An earlier instant is always safe, so the guard is asked only when the cache's
// own copy has used up half of its time.
func (c *Cache[K, V]) currentAsOf() clock.Instant {
	asOf := clock.Instant(c.asOf.Load())
	if halfTime := asOf.Plus(c.config.MaxLag / 2); !c.fed || c.clock.NowFor(halfTime) < halfTime {
		return asOf
	}
	latest := c.instantOf(c.guard.CurrentAsOf())
	if latest != asOf {
		c.asOf.Store(int64(latest))
	}
	return latest
}

// endOf returns the instant from which e may not be served.
func (c *Cache[K, V]) endOf(e *store.Entry[K, V], asOf clock.Instant) clock.Instant {
	if !c.fed {
		return e.End(c.lifetimes)
	}
	return min(e.End(c.lifetimes), c.leaseEnd(e.Timers(), asOf))
}

// leaseEnd bounds the life of an entry while the feed is silent. The entry was
// right when its load began, and, since it is still cached, also as of the
// feed's last barrier. A change may have come just after the later of the two.
func (c *Cache[K, V]) leaseEnd(t *store.Timers, asOf clock.Instant) clock.Instant {
	return max(t.Born, asOf).Plus(c.config.MaxLag)
}

// peek returns the entry to serve, or nil, without counting as a use. The time
// is valid if the entry can end.
func (c *Cache[K, V]) peek(hash uint64, key K) (*store.Entry[K, V], clock.Instant) {
	return c.peekStale(hash, key, 0)
}

// peekStale is peek for a caller who accepts a value that ended a while ago.
func (c *Cache[K, V]) peekStale(hash uint64, key K, allowed time.Duration) (*store.Entry[K, V], clock.Instant) {
	asOf := c.currentAsOf()
	e := c.store.Lookup(hash, key)
	if e == nil {
		return nil, 0
	}
	end := c.endOf(e, asOf)
	if end == clock.Never {
		return e, 0
	}
	if now := c.clock.Now(); now.Sub(end) < allowed {
		return e, now
	}
	return nil, 0
}

// remembersAbsent reports whether a recent load found that key does not exist.
func (c *Cache[K, V]) remembersAbsent(hash uint64, key K) bool {
	if c.config.NegativeTTL == 0 {
		return false
	}
	asOf := c.currentAsOf()
	a := c.store.LookupAbsence(hash, key)
	if a == nil {
		return false
	}
	now := c.clock.Now()
	return now < a.Expires && (!c.fed || now < c.leaseEnd(a.Timers(), asOf))
}

// markUsed puts off the end of IdleTTL. It writes a hot entry at most once in a
// tick, so that cores do not fight over its cache line. The entry can end that
// much early, and never late.
func (c *Cache[K, V]) markUsed(e *store.Entry[K, V], now clock.Instant) {
	if c.lifetimes.Idle == 0 {
		return
	}
	usedAt, tick := &e.Timers().UsedAt, min(c.lifetimes.Idle/1024, time.Millisecond)
	for last := usedAt.Load(); now.Sub(clock.Instant(last)) > tick && !usedAt.CompareAndSwap(last, int64(now)); {
		last = usedAt.Load()
	}
}

// refusedTTL is the lifetime of a value that must not be stored.
const refusedTTL = -1

// ttlOf returns the lifetime of a value that has none of its own: TTLFunc's, or
// else the usual one. Read the clock before it, since TTLFunc may count from
// its own reading.
func (c *Cache[K, V]) ttlOf(key K, value V, usual time.Duration) time.Duration {
	if c.config.TTLFunc == nil {
		return usual
	}
	switch ttl := c.config.TTLFunc(key, value); {
	case ttl <= 0:
		return refusedTTL
	case c.config.TTL > 0:
		return min(ttl, c.config.TTL)
	default:
		return ttl
	}
}
