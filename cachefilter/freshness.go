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
	if !c.fed {
		return clock.Never
	}
	maxLag, end := clock.Instant(c.config.MaxLag), clock.Instant(c.leaseEnd.Load())
	if halfTime := end - maxLag/2; c.clock.NowFor(halfTime) < halfTime {
		return end - maxLag
	}
	asOf := c.instantOf(c.guard.CurrentAsOf())
	if latest := asOf.Plus(c.config.MaxLag); latest != end {
		c.leaseEnd.Store(int64(latest))
	}
	return asOf
}

// endOf returns the instant from which e may not be served.
func (c *Cache[K, V]) endOf(e *store.Entry[K, V], asOf clock.Instant) clock.Instant {
	if !c.fed {
		return e.End(c.lifetimes)
	}
	return min(e.End(c.lifetimes), c.coveredUntil(e.Timers(), asOf))
}

// coveredUntil bounds the life of an entry while the feed is silent. The entry was
// right when its load began, and, since it is still cached, also as of the
// feed's last barrier. A change may have come just after the later of the two.
func (c *Cache[K, V]) coveredUntil(t *store.Timers, asOf clock.Instant) clock.Instant {
	return max(t.Born, asOf).Plus(c.config.MaxLag)
}

// bornOfGiven returns when a value that the caller gives now is taken to have been right.
// It may have been read up to MaxLag ago, before a change that a silent feed holds back.
// So once a feed has been current, only its lease keeps such a value.
func (c *Cache[K, V]) bornOfGiven(now clock.Instant) clock.Instant {
	if c.fed && (c.leaseEnd.Load() > 0 || c.currentAsOf() != longAgo) {
		return now - clock.Instant(c.config.MaxLag)
	}
	return now
}

// peek returns the entry to serve, or nil, without counting as a use.
func (c *Cache[K, V]) peek(hash uint64, key K) *store.Entry[K, V] { return c.peekStale(hash, key, 0) }

// peekStale is peek for a caller who accepts a value that ended a while ago.
func (c *Cache[K, V]) peekStale(hash uint64, key K, allowed time.Duration) *store.Entry[K, V] {
	asOf := c.currentAsOf()
	e := c.store.Lookup(hash, key)
	if e == nil {
		return nil
	}
	end := c.endOf(e, asOf)
	if allowed > 0 {
		end = end.Plus(allowed)
	}
	if end != clock.Never && c.clock.NowFor(end) >= end {
		return nil
	}
	return e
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
	end := a.Expires
	if c.fed {
		end = min(end, c.coveredUntil(a.Timers(), asOf))
	}
	return c.clock.NowFor(end) < end
}

// markUsed puts off the end of IdleTTL. It writes a hot entry at most once in a
// tick, so that cores do not fight over its cache line. The entry can end that
// much early, and never late.
func (c *Cache[K, V]) markUsed(e *store.Entry[K, V], now clock.Instant) {
	if c.lifetimes.Idle == 0 {
		return
	}
	usedAt, tick := &e.Timers().UsedAt, min(c.lifetimes.Idle/1024, time.Millisecond-clock.MaxAge)
	for last := usedAt.Load(); now.Sub(clock.Instant(last)) > tick && !usedAt.CompareAndSwap(last, int64(now)); {
		last = usedAt.Load()
	}
}

// longTTL is the least lifetime that may be counted from a recent reading of the
// clock, and so end up to clock.MaxAge early.
const longTTL = time.Second

// nowFor returns the time for a write that gives a value this lifetime, and that
// must know whether the deadline has passed.
func (c *Cache[K, V]) nowFor(ttl time.Duration, deadline clock.Instant) clock.Instant {
	if ttl > 0 && ttl < longTTL {
		return c.clock.Now()
	}
	return c.clock.NowFor(deadline)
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
