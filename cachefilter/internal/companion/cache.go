package companion

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// A Cache is a [ristretto.Cache] with a filter of its keys. As there, methods
// on a nil *Cache do nothing.
type Cache[K ristretto.Key, V any] struct {
	values  *ristretto.Cache[K, hashed[V]]
	hasher  hasher[K]
	metrics *Metrics // nil without Config.Metrics
	gauge   gauge
	filter  filter
}

// New is [ristretto.NewCache] with a filter. It takes a copy of config.
func New[K ristretto.Key, V any](config *ristretto.Config[K, V]) (*Cache[K, V], error) {
	if config == nil {
		return nil, errors.New("the ristretto.Config is nil")
	}
	if seconds := config.TtlTickerDurationInSec; seconds < 0 {
		return nil, fmt.Errorf("TtlTickerDurationInSec is %d, want 0 or more", seconds)
	}
	// The filter starts small and grows with the entries, because NumCounters
	// is often far from their number. At 16 bits a bucket is one word.
	hashes, err := segmented.New(segmented.Config{Capacity: 1 << 14, MaxCapacity: min(1<<32, math.MaxInt>>3), FingerprintBits: 16})
	if err != nil {
		return nil, err
	}
	c := &Cache[K, V]{hasher: newHasher(config.KeyToHash), gauge: gauge{losses: tally.New()}, filter: filter{hashes: *hashes}}
	if c.values, err = ristretto.NewCache(c.wrapConfig(*config)); err != nil {
		return nil, err
	}
	if config.Metrics {
		c.metrics = newMetrics(c.values.Metrics)
	}
	return c, nil
}

// LookUp is [ristretto.Cache.Get] if get is set. Otherwise it only reports
// whether key passes the filter. One function does both, and returns the
// hash for Set, so that a shortcut is one call from the user's code.
func (c *Cache[K, V]) LookUp(key K, get bool) (value V, ok bool, hash uint64) {
	if c == nil {
		return value, false, noHash
	}
	mode := c.gauge.mode.Load()
	if mode == skipping && get {
		v, ok := c.values.Get(key)
		if !ok {
			c.gauge.countLoss()
			c.metrics.countMiss(tally.Unfiltered)
		}
		return v.value, ok, noHash
	}

	// The filter follows the first hash alone, since in ristretto a second hash
	// of 0 matches any.
	switch {
	case c.hasher.isWord:
		hash = wordOf(key)
	case c.hasher.isText:
		hash = z.MemHashString(textOf(key))
	default:
		hash, _ = c.hasher.keyToHash(key)
	}
	hash = unreserved(hash)
	f := &c.filter
	passed := f.promises.promisedOr(hash, func() bool { return f.hashes.ContainsHash(hash) || f.full.Load() })
	if !get {
		return value, passed, hash
	}

	if mode == surveying {
		c.gauge.record(!passed)
	} else if passed {
		c.gauge.countLoss()
	}
	if !passed {
		c.metrics.countMiss(tally.Shortcut)
		return value, false, hash
	}
	v, ok := c.values.Get(key)
	if !ok {
		c.metrics.countMiss(tally.FalsePositive)
	}
	return v.value, ok, hash
}

// MayContain reports whether key may be stored, or queued to be.
func (c *Cache[K, V]) MayContain(key K) bool {
	_, passed, _ := c.LookUp(key, false)
	return passed
}

// GetTTL is [ristretto.Cache.GetTTL].
func (c *Cache[K, V]) GetTTL(key K) (time.Duration, bool) {
	if !c.MayContain(key) {
		return 0, false
	}
	return c.values.GetTTL(key)
}

// SetWithTTL is [ristretto.Cache.SetWithTTL].
func (c *Cache[K, V]) SetWithTTL(key K, value V, cost int64, ttl time.Duration) bool {
	if c == nil || ttl < 0 {
		return false
	}
	_, passed, hash := c.LookUp(key, false)
	if !passed && c.gauge.mode.Load() != skipping {
		// Tell ristretto of the miss that the filter presumably kept from it.
		_, hit := c.values.Get(key)
		c.metrics.countOwnGet(hit)
	}
	if passed && c.filter.promises.make(hash) {
		defer c.filter.keepPromise(hash)
	} else {
		c.filter.add(hash)
	}
	taken := c.values.SetWithTTL(key, hashed[V]{value, hash}, cost, ttl)
	if !taken {
		c.filter.delete(hash)
	}
	return taken
}

// Del is [ristretto.Cache.Del], for a key that passes the filter.
func (c *Cache[K, V]) Del(key K) {
	if c.MayContain(key) {
		c.values.Del(key)
	}
}

// unfiltered returns the ristretto inside, which is nil if c is.
func (c *Cache[K, V]) unfiltered() *ristretto.Cache[K, hashed[V]] {
	if c == nil {
		return nil
	}
	return c.values
}

// IterValues is [ristretto.Cache.IterValues].
func (c *Cache[K, V]) IterValues(cb func(v V) (stop bool)) {
	c.unfiltered().IterValues(func(v hashed[V]) bool { return cb(v.value) })
}

// Wait is [ristretto.Cache.Wait].
func (c *Cache[K, V]) Wait() { c.unfiltered().Wait() }

// MaxCost is [ristretto.Cache.MaxCost].
func (c *Cache[K, V]) MaxCost() int64 { return c.unfiltered().MaxCost() }

// UpdateMaxCost is [ristretto.Cache.UpdateMaxCost].
func (c *Cache[K, V]) UpdateMaxCost(maxCost int64) { c.unfiltered().UpdateMaxCost(maxCost) }

// RemainingCost is [ristretto.Cache.RemainingCost].
func (c *Cache[K, V]) RemainingCost() int64 { return c.unfiltered().RemainingCost() }

// Clear is [ristretto.Cache.Clear]. It leaves the filter to OnExit, since
// clearing that would lose the key of a Set that is under way.
func (c *Cache[K, V]) Clear() {
	if c != nil {
		c.metrics.resetAround(c.values.Clear)
	}
}

// Close is [ristretto.Cache.Close].
func (c *Cache[K, V]) Close() {
	if c != nil {
		c.metrics.close()
		c.values.Close()
	}
}

// Metrics returns the cache's counters, which are nil without Config.Metrics.
func (c *Cache[K, V]) Metrics() *Metrics {
	if c == nil {
		return nil
	}
	return c.metrics
}

// FilterStats describes the filter.
func (c *Cache[K, V]) FilterStats() segmented.Stats {
	if c == nil {
		return segmented.Stats{}
	}
	return c.filter.hashes.Stats()
}
