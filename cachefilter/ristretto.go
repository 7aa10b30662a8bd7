package cachefilter

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// Ristretto is a [ristretto.Cache] with a cuckoo filter of its keys beside it.
// A Get or Del of a key that the filter denies never reaches ristretto. In all
// else it behaves as ristretto does, and methods on a nil *Ristretto do nothing.
//
// Each value owns one copy of its key's hash in the filter, from just before
// ristretto is given the value until ristretto's OnExit gives it back. So the
// filter never denies a key that is stored or queued.
type Ristretto[K ristretto.Key, V any] struct {
	// Metrics is nil unless Config.Metrics is set.
	Metrics *RistrettoMetrics

	cache  *ristretto.Cache[K, hashedValue[V]]
	hashOf func(K) uint64
	filter *segmented.Filter
	full   atomic.Bool // the filter refused a key, and is out of use for good
}

// A hashedValue carries its key's hash, since OnExit is told only the value.
// The hash is 0 in the zero values that ristretto reports when it found none.
type hashedValue[V any] struct {
	value V
	hash  uint64
}

// NewRistretto is [ristretto.NewCache] with a filter. It takes a copy of config.
func NewRistretto[K ristretto.Key, V any](config *ristretto.Config[K, V]) (*Ristretto[K, V], error) {
	// The filter starts small and grows with the entries, because NumCounters
	// is often far from their number. At 16 bits a bucket is one word.
	return newFilteredRistretto(config, segmented.Config{
		Capacity: 1 << 14, MaxCapacity: min(1<<32, math.MaxInt>>3), FingerprintBits: 16,
	})
}

func newFilteredRistretto[K ristretto.Key, V any](config *ristretto.Config[K, V], sizing segmented.Config) (*Ristretto[K, V], error) {
	if config == nil {
		return nil, errors.New("cachefilter: the ristretto.Config is nil")
	}
	if seconds := config.TtlTickerDurationInSec; seconds < 0 {
		return nil, fmt.Errorf("cachefilter: TtlTickerDurationInSec is %d, want 0 or more", seconds)
	}
	filter, err := segmented.New(sizing)
	if err != nil {
		return nil, err
	}
	c := &Ristretto[K, V]{hashOf: firstRistrettoHash(config.KeyToHash), filter: filter}
	if c.cache, err = ristretto.NewCache(c.wrapConfig(*config)); err != nil {
		return nil, fmt.Errorf("cachefilter: %w", err)
	}
	if config.Metrics {
		c.Metrics = newRistrettoMetrics(c.cache.Metrics)
	}
	return c, nil
}

// firstRistrettoHash returns the hash by which ristretto places a key. The filter
// leaves out the second, since a key whose second hash is 0 matches any other.
func firstRistrettoHash[K ristretto.Key](keyToHash func(K) (uint64, uint64)) func(K) uint64 {
	if keyToHash == nil {
		keyToHash = z.KeyToHash[K]
		switch reflect.TypeFor[K]().Kind() {
		case reflect.String:
			if hash, ok := any(z.MemHashString).(func(K) uint64); ok {
				return hash
			}
		case reflect.Slice:
			if hash, ok := any(z.MemHash).(func(K) uint64); ok {
				return hash
			}
		}
	}
	return func(key K) uint64 {
		first, _ := keyToHash(key)
		return first
	}
}

// wrapConfig returns the user's Config for values that carry their hash.
func (c *Ristretto[K, V]) wrapConfig(user ristretto.Config[K, V]) *ristretto.Config[K, hashedValue[V]] {
	config := &ristretto.Config[K, hashedValue[V]]{
		NumCounters:            user.NumCounters,
		MaxCost:                user.MaxCost,
		BufferItems:            user.BufferItems,
		Metrics:                user.Metrics,
		KeyToHash:              user.KeyToHash,
		IgnoreInternalCost:     user.IgnoreInternalCost,
		TtlTickerDurationInSec: user.TtlTickerDurationInSec,
		OnEvict:                unwrapRistrettoItems(user.OnEvict),
		OnReject:               unwrapRistrettoItems(user.OnReject),
		OnExit: func(v hashedValue[V]) {
			c.untrack(v.hash)
			if user.OnExit != nil {
				user.OnExit(v.value)
			}
		},
	}
	if user.Cost != nil {
		config.Cost = func(v hashedValue[V]) int64 { return user.Cost(v.value) }
	}
	if user.ShouldUpdate != nil {
		config.ShouldUpdate = func(cur, prev hashedValue[V]) bool { return user.ShouldUpdate(cur.value, prev.value) }
	}
	return config
}

func unwrapRistrettoItems[V any](callback func(*ristretto.Item[V])) func(*ristretto.Item[hashedValue[V]]) {
	if callback == nil {
		return nil
	}
	return func(i *ristretto.Item[hashedValue[V]]) {
		item := &ristretto.Item[V]{Key: i.Key, Conflict: i.Conflict, Value: i.Value.value, Cost: i.Cost, Expiration: i.Expiration}
		callback(item)
		i.Value.value = item.Value // OnExit gets what the callback left there
	}
}

// hash is never 0.
func (c *Ristretto[K, V]) hash(key K) uint64 { return cmp.Or(c.hashOf(key), 0x9e3779b97f4a7c15) }

func (c *Ristretto[K, V]) track(hash uint64) {
	if !c.full.Load() && c.filter.AddHash(hash) != nil {
		c.full.Store(true)
	}
}

func (c *Ristretto[K, V]) untrack(hash uint64) {
	if hash != 0 && !c.full.Load() {
		c.filter.DeleteHash(hash)
	}
}

func (c *Ristretto[K, V]) mayHold(hash uint64) bool {
	return c.filter.ContainsHash(hash) || c.full.Load()
}

// MayContain reports whether key may be stored, or queued to be. A false is
// certain. It is not counted as a use of the key, nor in Metrics.
func (c *Ristretto[K, V]) MayContain(key K) bool { return c != nil && c.mayHold(c.hash(key)) }

// FilterStats describes the filter. After Wait, with no writer at work, Len is
// the number of stored values, with those that have expired but not been swept.
func (c *Ristretto[K, V]) FilterStats() segmented.Stats {
	if c == nil {
		return segmented.Stats{}
	}
	return c.filter.Stats()
}

// Get is [ristretto.Cache.Get].
func (c *Ristretto[K, V]) Get(key K) (value V, ok bool) {
	if c == nil {
		return value, false
	}
	if c.mayHold(c.hash(key)) {
		if v, ok := c.cache.Get(key); ok {
			return v.value, true
		}
	}
	c.Metrics.countMiss()
	return value, false
}

// GetTTL is [ristretto.Cache.GetTTL].
func (c *Ristretto[K, V]) GetTTL(key K) (time.Duration, bool) {
	if !c.MayContain(key) {
		return 0, false
	}
	return c.cache.GetTTL(key)
}

// Set is [ristretto.Cache.Set].
func (c *Ristretto[K, V]) Set(key K, value V, cost int64) bool {
	return c.SetWithTTL(key, value, cost, 0)
}

// SetWithTTL is [ristretto.Cache.SetWithTTL].
func (c *Ristretto[K, V]) SetWithTTL(key K, value V, cost int64, ttl time.Duration) bool {
	if c == nil || ttl < 0 {
		return false
	}
	hash := c.hash(key)
	if !c.mayHold(hash) {
		// Ristretto admits a key by how often Get asked for it, and the miss
		// that usually comes before a Set was kept from it.
		_, hit := c.cache.Get(key)
		c.Metrics.countOwnGet(hit)
	}
	c.track(hash)
	taken := c.cache.SetWithTTL(key, hashedValue[V]{value, hash}, cost, ttl)
	if !taken {
		c.untrack(hash)
	}
	return taken
}

// Del is [ristretto.Cache.Del]. For a key that the filter denies it returns at
// once, without ristretto's two calls of OnExit with the zero value.
func (c *Ristretto[K, V]) Del(key K) {
	if c.MayContain(key) {
		c.cache.Del(key)
	}
}

// unfiltered returns the ristretto inside, which is nil if c is.
func (c *Ristretto[K, V]) unfiltered() *ristretto.Cache[K, hashedValue[V]] {
	if c == nil {
		return nil
	}
	return c.cache
}

// IterValues is [ristretto.Cache.IterValues].
func (c *Ristretto[K, V]) IterValues(cb func(v V) (stop bool)) {
	c.unfiltered().IterValues(func(v hashedValue[V]) bool { return cb(v.value) })
}

// Wait is [ristretto.Cache.Wait].
func (c *Ristretto[K, V]) Wait() { c.unfiltered().Wait() }

// MaxCost is [ristretto.Cache.MaxCost].
func (c *Ristretto[K, V]) MaxCost() int64 { return c.unfiltered().MaxCost() }

// UpdateMaxCost is [ristretto.Cache.UpdateMaxCost].
func (c *Ristretto[K, V]) UpdateMaxCost(maxCost int64) { c.unfiltered().UpdateMaxCost(maxCost) }

// RemainingCost is [ristretto.Cache.RemainingCost].
func (c *Ristretto[K, V]) RemainingCost() int64 { return c.unfiltered().RemainingCost() }

// Clear is [ristretto.Cache.Clear].
func (c *Ristretto[K, V]) Clear() {
	if c != nil {
		// OnExit empties the filter. Clearing it would lose the key of a Set
		// that is under way.
		c.cache.Clear()
		c.Metrics.Clear()
	}
}

// Close is [ristretto.Cache.Close]. As there, it must not overlap a write or Wait.
func (c *Ristretto[K, V]) Close() {
	if c != nil {
		c.cache.Close()
		c.Metrics.close()
	}
}
