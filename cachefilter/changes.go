package cachefilter

import (
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// A change drops its key's value. This file says for how long afterwards an older
// value can still arrive, and when such a value must end.

// afterChange returns the doubts that follow any change: a standby may lack it.
func (c *Cache[K, V]) afterChange() (d store.Doubts) {
	if c.config.ReplicaLag > 0 {
		d.Loaded = doubt.Lasting(c.clock.Now(), c.config.ReplicaLag)
	}
	return d
}

// doubtAll follows a change to keys that are not known.
func (c *Cache[K, V]) doubtAll() {
	if c.config.ReplicaLag > 0 {
		c.store.DoubtAll(c.afterChange())
	}
}

// afterFailedWrite returns those that follow a write which may yet commit, with no
// feed to tell of it.
func (c *Cache[K, V]) afterFailedWrite() store.Doubts {
	settled := c.clock.Now().Plus(doubt.CommitGrace)
	if c.config.ReplicaLag > 0 {
		settled = settled.Plus(c.config.ReplicaLag)
	}
	return store.Doubts{Loaded: doubt.Doubt{Until: settled, EndBy: settled}}
}

// afterFeedsChange returns those that follow a change which a feed has brought. A caller
// may have read the row just before it, and give that value to Set. The change was
// committed after asOf, when the feed was last current, so MaxLag counts from then.
func (c *Cache[K, V]) afterFeedsChange(asOf time.Time) store.Doubts {
	d := c.afterChange()
	d.Given = doubt.Doubt{Until: c.clock.Now().Plus(c.config.MaxLag), EndBy: c.instantOf(asOf).Plus(c.config.MaxLag)}
	return d
}

// longAgo stands for the zero time, and is far from overflow.
const longAgo = -clock.Never / 2

func (c *Cache[K, V]) instantOf(t time.Time) clock.Instant {
	if t.IsZero() {
		return longAgo
	}
	return c.clock.Instant(t)
}

// dropChanged is the guard's OnChange. It keeps OnEvict off the feed's goroutine, where
// a slow one would end the lease and one that calls Sync would wait for itself.
func (c *Cache[K, V]) dropChanged(keys []K) {
	<-c.guardSet
	doubts := c.afterFeedsChange(c.guard.CurrentAsOf())
	for _, key := range keys {
		hash := c.store.Hash(key)
		r := c.store.Delete(hash, key, store.Deleted, doubts)
		c.finishAside(hash, &r)
	}
}

// dropAll is the guard's OnReset. Any key may have changed unseen, unless no feed has
// been current yet: what is given to Set after the first Ready warms the cache.
func (c *Cache[K, V]) dropAll() {
	<-c.guardSet
	doubts := c.afterChange()
	if asOf := c.guard.CurrentAsOf(); !asOf.IsZero() || c.guard.Stats().Wrong > 0 {
		doubts = c.afterFeedsChange(asOf)
	}
	c.clear(doubts, c.notifier.queue)
}
