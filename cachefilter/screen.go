package cachefilter

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
)

// This file decides which misses are answered "not found" without a load.

// exact reports whether an absence must be confirmed before it is believed.
func (c *Cache[K, V]) exact() bool { return c.fed && !c.config.EventualAbsent }

// screen reports whether a key that missed is known to be absent. If not, it
// notes what fetch must do about it.
func (c *Cache[K, V]) screen(m *miss[K, V]) (absent bool) {
	m.audit = c.config.Audit > 0 && rand.Float64() < c.config.Audit
	if !c.exact() {
		return c.ruledOut(m)
	}
	m.unconfirmed = !m.audit && !c.guard.MayContain(m.key) || c.remembersAbsent(m.hash, m.key)
	return false
}

// ruledOut reports whether the guard or a remembered absence answers, and counts that.
func (c *Cache[K, V]) ruledOut(m *miss[K, V]) bool {
	if c.guard != nil && !m.audit && c.guard.Absent(m.key) {
		return true
	}
	if c.remembersAbsent(m.hash, m.key) {
		c.lookups.Count(tally.NegativeHit)
		return true
	}
	return false
}

// confirm answers the misses that still seem absent once the feed has caught up
// with this call. It may leave them to be loaded instead. Call done after that.
func (c *Cache[K, V]) confirm(ctx context.Context, misses []miss[K, V]) (done func()) {
	if !slices.ContainsFunc(misses, func(m miss[K, V]) bool { return m.unconfirmed }) {
		return func() {}
	}
	current, done := c.guard.Confirm(ctx)
	for i := range misses {
		if m := &misses[i]; current && c.ruledOut(m) {
			m.fail(RuledOut, ErrNotFound)
		}
	}
	return done
}

// worthRemembering reports whether to keep the absence of a key that a load did
// not find. The guard already answers for the keys that it rules out, and remembering
// those would push out the absences that are of use.
func (c *Cache[K, V]) worthRemembering(key K, audited bool) bool {
	return c.config.NegativeTTL > 0 && (!c.exact() || audited || c.guard.MayContain(key))
}
