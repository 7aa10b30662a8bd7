package cachefilter

import (
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// Work gathers for this long before a goroutine is woken for it, since a wake
// costs more than a write.
const (
	maintenanceDelay = 4 * time.Millisecond
	expiryDelay      = 100 * time.Millisecond
)

// MaxCost returns the budget.
func (c *Cache[K, V]) MaxCost() int64 { return c.maxCost.Load() }

// UpdateMaxCost sets the budget, and evicts down to a lower one before it
// returns. Other calls go on meanwhile. With a budget under 1 the cache holds
// nothing.
func (c *Cache[K, V]) UpdateMaxCost(maxCost int64) {
	c.resizing.Lock()
	defer c.resizing.Unlock()
	c.setMaxCost(max(maxCost, 0))
	c.policy.SetBudget(c.budget())
	c.maintenance.Within(maintenanceDelay)
}

func (c *Cache[K, V]) setMaxCost(maxCost int64) {
	c.maxCost.Store(maxCost)
	c.store.SetSlack(c.budget() / policy.SlackDivisor)
}

func (c *Cache[K, V]) budget() int64 { return min(c.maxCost.Load(), policy.MaxCost) }

// RemainingCost returns the budget less the cost of the entries. It is negative
// while eviction is behind.
func (c *Cache[K, V]) RemainingCost() int64 { return c.MaxCost() - c.totals().Cost }

// Len returns the number of entries. An expired one is counted until it is
// reclaimed, a tenth of a second after StaleIfError has passed.
func (c *Cache[K, V]) Len() int { return c.totals().Entries }

// totals holds up eviction, or else a sum could count both a victim and the
// entries that took its place.
func (c *Cache[K, V]) totals() (t store.Totals) {
	c.policy.Pause(func() { t = c.store.Totals() })
	return t
}

// Wait returns when the cost is within MaxCost, expired entries are reclaimed,
// and OnEvict has finished with every value that left before the call. Writes
// that run beside it may leave the cache over budget again.
//
// A value is readable as soon as Set returns, so reads need no Wait.
func (c *Cache[K, V]) Wait() {
	c.store.Expire()
	c.policy.Maintain()
	c.store.AwaitExits()
}

// account tells the policy of a write, as far as it needs to know now.
func (c *Cache[K, V]) account(hash uint64, r *store.Result[K, V]) {
	if !r.Resized {
		return
	}
	switch r.Outbox {
	case store.Now:
		c.policy.Admit(c.store.StripeOf(hash))
	case store.Soon:
		c.policy.TryAdmit(c.store.StripeOf(hash))
	}
	c.maintenance.Within(maintenanceDelay)
}

func (c *Cache[K, V]) expire() {
	removed, next := c.store.Expire()
	c.expireBy(next)
	if removed {
		c.policy.Maintain()
	}
}

func (c *Cache[K, V]) expireBy(due clock.Instant) { c.expiry.By(due.Plus(expiryDelay)) }
