package cachefilter

import (
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
)

// readHits finds the plain hits among at most store.BatchSize keys: values that are far from
// their end, and whose use needs no record. It leaves nil for each other key, which
// read must then decide. The keys share one reading of the clock and one count, and
// their cache misses overlap.
func (c *Cache[K, V]) readHits(keys []K, hits *[store.BatchSize]*store.Entry[K, V]) {
	if c.tracksReads {
		return
	}
	leaseEnd := clock.Instant(c.leaseEnd.Load())
	var ids [store.BatchSize]policy.ID
	for i, key := range keys {
		ids[i] = policy.NewID(c.store.Hash(key), 0)
	}
	c.store.Guess(ids[:len(keys)], hits)
	for i, key := range keys {
		if e := hits[i]; e == nil || e.Key != key {
			hits[i] = c.store.Lookup(ids[i].Hash(), key)
		}
	}
	horizon, n := c.clock.Horizon(), uint64(0)
	for i, e := range hits[:len(keys)] {
		if e != nil && horizon < min(e.Expires, leaseEnd) {
			e.Touch()
			n++
		} else {
			hits[i] = nil
		}
	}
	c.lookups.Add(tally.Hit, n)
}

// readMany gives found each value that is cached, and returns the keys that must be fetched.
func (c *Cache[K, V]) readMany(keys []K, by *caller[V], found func(K, V)) (misses []miss[K, V]) {
	var hits [store.BatchSize]*store.Entry[K, V]
	for len(keys) > 0 {
		chunk := keys[:min(len(keys), store.BatchSize)]
		c.readHits(chunk, &hits)
		for i, key := range chunk {
			if e := hits[i]; e != nil {
				found(key, e.Value)
			} else if value, ok, hash := c.read(key, by); ok {
				found(key, value)
			} else if m := (miss[K, V]{hash: hash, key: key}); !c.screen(&m) {
				misses = append(slices.Grow(misses, len(keys)-i), m)
			}
		}
		keys = keys[len(chunk):]
	}
	return misses
}
