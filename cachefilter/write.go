package cachefilter

import (
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// Set stores a value with the lifetime that TTL or TTLFunc gives. A cost of 0 is
// worked out by Config.Cost. The value is readable when Set returns. Now and
// then a Set evicts, for itself and for the writes before it.
//
// Set returns false if the cache is closed or refuses the value. Even then the
// key's old value is gone. It refuses a cost that is negative or above MaxCost,
// a TTLFunc of 0 or less, and a key that does not equal itself. It also refuses
// a large value that would displace many others, unless the key was offered or
// cached not long ago, or such values are being read. Large means over a 32nd of
// MaxCost and over 8 times the mean cost.
func (c *Cache[K, V]) Set(key K, value V, cost int64) bool {
	if c.config.TTLFunc == nil {
		return c.set(key, value, cost, c.config.TTL, store.Unread)
	}
	now := c.nowFor(c.config.TTL, clock.Never)
	return c.set(key, value, cost, c.ttlOf(key, value, 0), now)
}

// SetWithTTL is [Cache.Set] with a lifetime of its own, in place of TTL and
// TTLFunc. A ttl of 0 means no limit, and a negative one is refused.
func (c *Cache[K, V]) SetWithTTL(key K, value V, cost int64, ttl time.Duration) bool {
	return c.set(key, value, cost, ttl, store.Unread)
}

func (c *Cache[K, V]) set(key K, value V, cost int64, ttl time.Duration, now clock.Instant) bool {
	hash := c.store.Hash(key)
	if now == store.Unread && (ttl > 0 || c.timers) {
		now = c.nowFor(ttl, clock.Never)
	}
	var r store.Result[K, V]
	if e := c.newEntry(hash, key, value, cost, ttl, now); e != nil {
		r = c.store.Put(e, now)
	} else {
		r = c.store.Delete(hash, key, store.Replaced, c.afterChange())
	}
	c.finishWrite(hash, &r)
	return r.Stored
}

// newEntry returns the entry for a value, or nil if it is refused.
func (c *Cache[K, V]) newEntry(hash uint64, key K, value V, cost int64, ttl time.Duration, now clock.Instant) *store.Entry[K, V] {
	cost = c.costOf(key, value, cost)
	if ttl < 0 || cost < 0 || cost > c.budget() || !store.Storable(key) ||
		!c.policy.Accepts(hash, cost) && c.store.Lookup(hash, key) == nil {
		c.refusals.Add(1)
		return nil
	}
	e := c.store.NewEntry(hash, key)
	e.Value, e.Expires = value, now.Plus(ttl)
	e.SetCost(cost)
	if c.timers {
		t := e.Timers()
		t.Born, t.TTL = c.bornOfGiven(now), ttl
		t.RefreshAt.Store(int64(now.Plus(c.config.RefreshAfter)))
		if c.lifetimes.Idle > 0 {
			t.UsedAt.Store(int64(now))
		}
	}
	return e
}

// costOf returns the given cost or, if that is 0, the one that Config.Cost gives.
func (c *Cache[K, V]) costOf(key K, value V, cost int64) int64 {
	if cost == 0 && c.config.Cost != nil {
		cost = c.config.Cost(key, value)
	}
	if cost == 0 {
		return 1
	}
	return cost
}

// finishWrite does what a write by the user leaves to be done once the stripe is unlocked.
func (c *Cache[K, V]) finishWrite(hash uint64, r *store.Result[K, V]) {
	c.account(hash, r)
	if c.notifier == nil {
		return
	}
	if r.Exit.Entry != nil {
		c.notifier.deliver(r.Exit)
	}
	if r.Stored {
		c.notifier.help(1, r.Cost)
	}
}

// finishAside is finishWrite for a load or a feed, which others are waiting for.
// It leaves OnEvict to the background, and eviction too unless that is behind.
func (c *Cache[K, V]) finishAside(hash uint64, r *store.Result[K, V]) {
	if r.Exit.Entry != nil {
		c.notifier.queue(r.Exit)
	}
	if r.Outbox == store.Soon {
		r.Outbox = store.Later
	}
	c.account(hash, r)
}

// Del removes key's value, or the memory that it does not exist. A load of the
// key that is under way will not be stored.
func (c *Cache[K, V]) Del(key K) { c.del(key, c.afterChange()) }

func (c *Cache[K, V]) del(key K, doubts store.Doubts) {
	hash := c.store.Hash(key)
	r := c.store.Delete(hash, key, store.Deleted, doubts)
	c.finishWrite(hash, &r)
}

// DeleteFunc is [Cache.Del] for each key that match accepts, among those with
// a value, a remembered absence, or a load or Compute under way. A key that is
// written during the call may stay.
//
// It takes time in proportion to the cache, and stalls no other caller: match
// runs with no lock held. It may see a key twice, and may call the cache.
func (c *Cache[K, V]) DeleteFunc(match func(K) bool) {
	c.doubtAll() // match cannot be asked about keys that are not here
	for key := range c.store.Keys {
		if match(key) {
			c.Del(key)
		}
	}
}

// Clear removes every entry and remembered absence, in one atomic step. Loads
// that are under way will not be stored.
func (c *Cache[K, V]) Clear() { c.clear(c.afterChange(), c.notifier.deliver) }

func (c *Cache[K, V]) clear(doubts store.Doubts, deliver func(store.Exit[K, V])) {
	defer c.maintenance.Within(maintenanceDelay)
	c.store.Clear(doubts, deliver)
}
