package cachefilter

import (
	"fmt"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/companion"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// Ristretto is a [ristretto.Cache] with a cuckoo filter of its keys beside it.
// While misses are common, Get asks the filter first, and a key that the filter
// denies never reaches ristretto. While most Gets hit, Get skips the filter.
// In all else it behaves as ristretto does, and methods on a nil *Ristretto do
// nothing.
type Ristretto[K ristretto.Key, V any] struct {
	// Metrics is nil unless Config.Metrics is set.
	Metrics *RistrettoMetrics

	cache *companion.Cache[K, V]
}

// NewRistretto is [ristretto.NewCache] with a filter. It takes a copy of config.
func NewRistretto[K ristretto.Key, V any](config *ristretto.Config[K, V]) (*Ristretto[K, V], error) {
	cache, err := companion.New(config)
	if err != nil {
		return nil, fmt.Errorf("cachefilter: %w", err)
	}
	return &Ristretto[K, V]{Metrics: (*RistrettoMetrics)(cache.Metrics()), cache: cache}, nil
}

// inner is nil if c is.
func (c *Ristretto[K, V]) inner() *companion.Cache[K, V] {
	if c == nil {
		return nil
	}
	return c.cache
}

// Get is [ristretto.Cache.Get].
func (c *Ristretto[K, V]) Get(key K) (value V, ok bool) {
	if c != nil {
		value, ok, _ = c.cache.LookUp(key, true)
	}
	return
}

// MayContain reports whether key may be stored, or queued to be. A false is
// certain. It is not counted as a use of the key, nor in Metrics.
func (c *Ristretto[K, V]) MayContain(key K) bool { return c.inner().MayContain(key) }

// GetTTL is [ristretto.Cache.GetTTL].
func (c *Ristretto[K, V]) GetTTL(key K) (time.Duration, bool) { return c.inner().GetTTL(key) }

// Set is [ristretto.Cache.Set].
func (c *Ristretto[K, V]) Set(key K, value V, cost int64) bool {
	return c.inner().SetWithTTL(key, value, cost, 0)
}

// SetWithTTL is [ristretto.Cache.SetWithTTL].
func (c *Ristretto[K, V]) SetWithTTL(key K, value V, cost int64, ttl time.Duration) bool {
	return c.inner().SetWithTTL(key, value, cost, ttl)
}

// Del is [ristretto.Cache.Del]. For a key that the filter denies it returns at
// once, without ristretto's two calls of OnExit with the zero value.
func (c *Ristretto[K, V]) Del(key K) { c.inner().Del(key) }

// IterValues is [ristretto.Cache.IterValues].
func (c *Ristretto[K, V]) IterValues(cb func(v V) (stop bool)) { c.inner().IterValues(cb) }

// Wait is [ristretto.Cache.Wait].
func (c *Ristretto[K, V]) Wait() { c.inner().Wait() }

// MaxCost is [ristretto.Cache.MaxCost].
func (c *Ristretto[K, V]) MaxCost() int64 { return c.inner().MaxCost() }

// UpdateMaxCost is [ristretto.Cache.UpdateMaxCost].
func (c *Ristretto[K, V]) UpdateMaxCost(maxCost int64) { c.inner().UpdateMaxCost(maxCost) }

// RemainingCost is [ristretto.Cache.RemainingCost].
func (c *Ristretto[K, V]) RemainingCost() int64 { return c.inner().RemainingCost() }

// Clear is [ristretto.Cache.Clear].
func (c *Ristretto[K, V]) Clear() { c.inner().Clear() }

// Close is [ristretto.Cache.Close]. As there, it must not overlap a write or Wait.
func (c *Ristretto[K, V]) Close() { c.inner().Close() }

// FilterStats describes the filter. After Wait, with no writer at work, Len is
// the number of stored values, with those that have expired but not been swept.
func (c *Ristretto[K, V]) FilterStats() segmented.Stats { return c.inner().FilterStats() }

// Stats returns the fields that apply to ristretto, so that package prom can
// export them. The counters stay at zero without Config.Metrics. Unlike those of
// Metrics, they only grow: Clear does not reset them.
//
// Shortcuts is the number of Gets that ristretto was spared. A miss while Get
// skips the filter counts only in Misses. Deletions and Clearances are not counted.
func (c *Ristretto[K, V]) Stats() Stats {
	t, filter, maxCost := c.inner().Metrics().Totals(), c.FilterStats(), c.MaxCost()
	return Stats{
		Hits:           t[companion.Hits],
		Misses:         t[companion.Shortcuts] + t[companion.FalsePositives] + t[companion.UnfilteredMisses],
		Shortcuts:      t[companion.Shortcuts],
		FalsePositives: t[companion.FalsePositives],

		Evictions:    t[companion.Evictions],
		Expirations:  t[companion.Expirations],
		Replacements: t[companion.Replacements],
		CostAdded:    t[companion.CostAdded],
		CostEvicted:  t[companion.CostEvicted],
		Refusals:     t[companion.Refusals],

		Entries: filter.Len,
		Cost:    maxCost - c.RemainingCost(),
		MaxCost: maxCost,
		Filter:  filter,
	}
}

// Generic code is compiled in the user's package, which can inline the filter's
// lookup only if this one has done so too.
var _ *Ristretto[string, struct{}]
