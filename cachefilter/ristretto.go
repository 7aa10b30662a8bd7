package cachefilter

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// Ristretto is a [ristretto.Cache] with a cuckoo filter of its keys beside it.
// A Get or Del of a key that the filter denies never reaches ristretto. In all
// else it behaves as ristretto does, and methods on a nil *Ristretto do nothing.
type Ristretto[K ristretto.Key, V any] struct {
	// Metrics is nil unless Config.Metrics is set.
	Metrics *RistrettoMetrics

	cache  *ristretto.Cache[K, hashedValue[V]]
	filter ristrettoFilter[K]
}

// A hashedValue carries its key's hash, since OnExit is told only the value.
// The hash is noHash in the zero values that ristretto reports when it found none.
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
	c := &Ristretto[K, V]{filter: ristrettoFilter[K]{hasher: newRistrettoHasher(config.KeyToHash), hashes: filter}}
	if c.cache, err = ristretto.NewCache(c.wrapConfig(*config)); err != nil {
		return nil, fmt.Errorf("cachefilter: %w", err)
	}
	if config.Metrics {
		c.Metrics = newRistrettoMetrics(c.cache.Metrics)
	}
	return c, nil
}

// wrapConfig returns the user's Config for values that carry their hash.
func (c *Ristretto[K, V]) wrapConfig(user ristretto.Config[K, V]) *ristretto.Config[K, hashedValue[V]] {
	config := &ristretto.Config[K, hashedValue[V]]{
		NumCounters:            user.NumCounters,
		MaxCost:                user.MaxCost,
		BufferItems:            user.BufferItems,
		Metrics:                user.Metrics,
		KeyToHash:              c.filter.hasher.keyToHash,
		IgnoreInternalCost:     user.IgnoreInternalCost,
		TtlTickerDurationInSec: user.TtlTickerDurationInSec,
		OnEvict:                unwrapRistrettoItems(user.OnEvict),
		OnReject:               unwrapRistrettoItems(user.OnReject),
		OnExit: func(v hashedValue[V]) {
			c.filter.delete(v.hash)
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

// MayContain reports whether key may be stored, or queued to be. A false is
// certain. It is not counted as a use of the key, nor in Metrics.
func (c *Ristretto[K, V]) MayContain(key K) bool {
	_, passed, _ := c.lookUp(key, false)
	return passed
}

// FilterStats describes the filter. After Wait, with no writer at work, Len is
// the number of stored values, with those that have expired but not been swept.
func (c *Ristretto[K, V]) FilterStats() segmented.Stats {
	if c == nil {
		return segmented.Stats{}
	}
	return c.filter.hashes.Stats()
}

// Get is [ristretto.Cache.Get].
func (c *Ristretto[K, V]) Get(key K) (value V, ok bool) {
	value, ok, _ = c.lookUp(key, true)
	return
}

// lookUp reports whether key passes the filter or, with get, whether ristretto
// has it. It is one function so that a miss is one call.
//
// The filter follows the first hash alone, since in ristretto a second hash of 0
// matches any.
func (c *Ristretto[K, V]) lookUp(key K, get bool) (value V, ok bool, hash uint64) {
	if c == nil {
		return value, false, noHash
	}
	f := &c.filter
	switch {
	case f.hasher.isWord:
		hash = ristrettoKeyWord(key)
	case f.hasher.isText:
		hash = z.MemHashString(ristrettoKeyText(key))
	default:
		hash, _ = f.hasher.keyToHash(key)
	}
	if hash <= cancelledPromise {
		hash += 0x94d049bb133111eb // far from the keys that programs use
	}
	// The promise comes first, since keepPromise adds before it withdraws.
	if f.promiseOf(hash).Load() == hash || f.hashes.ContainsHash(hash) || f.full.Load() {
		if !get {
			return value, true, hash
		}
		if v, ok := c.cache.Get(key); ok {
			return v.value, true, hash
		}
	}
	if get {
		c.Metrics.countMiss()
	}
	return value, false, hash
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
	_, passed, hash := c.lookUp(key, false)
	switch {
	case !passed:
		// Ristretto admits a key by how often Get asked for it, and the miss
		// that usually comes before a Set was kept from it.
		_, hit := c.cache.Get(key)
		c.Metrics.countOwnGet(hit)
		c.filter.add(hash)
	case c.filter.promise(hash):
		defer c.filter.keepPromise(hash)
	default:
		c.filter.add(hash)
	}
	taken := c.cache.SetWithTTL(key, hashedValue[V]{value, hash}, cost, ttl)
	if !taken {
		c.filter.delete(hash)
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

// A ristrettoFilter holds one copy of a key's hash for each value of that key, from
// just before ristretto is given the value until OnExit gives it back. So it never
// denies a key that is stored or queued.
//
// An update would add a copy and delete one, which is slow and disturbs readers.
// So a Set of a key that seems to be stored only promises its copy. Until the Set
// ends, the promise stands for the copy, and the first delete of that hash cancels
// it and leaves the filter alone: the new value inherits the old one's copy.
type ristrettoFilter[K ristretto.Key] struct {
	hasher ristrettoHasher[K]
	hashes *segmented.Filter
	full   atomic.Bool // hashes refused a key, and is out of use for good

	promises [256]atomic.Uint64 // a hash, noHash or cancelledPromise
}

// No key has these hashes.
const (
	noHash = iota
	cancelledPromise
)

// promiseOf goes by the low byte, as ristretto's shards do.
func (f *ristrettoFilter[K]) promiseOf(hash uint64) *atomic.Uint64 { return &f.promises[uint8(hash)] }

func (f *ristrettoFilter[K]) add(hash uint64) {
	if !f.full.Load() && f.hashes.AddHash(hash) != nil {
		f.full.Store(true)
	}
}

func (f *ristrettoFilter[K]) delete(hash uint64) {
	if hash == noHash || f.full.Load() {
		return
	}
	if promise := f.promiseOf(hash); promise.Load() != hash || !promise.CompareAndSwap(hash, cancelledPromise) {
		f.hashes.DeleteHash(hash)
	}
}

// promise reports false if another Set is using the place.
func (f *ristrettoFilter[K]) promise(hash uint64) bool {
	return f.promiseOf(hash).CompareAndSwap(noHash, hash)
}

func (f *ristrettoFilter[K]) keepPromise(hash uint64) {
	promise := f.promiseOf(hash)
	if promise.Load() == cancelledPromise {
		promise.Store(noHash)
		return
	}
	f.add(hash)
	if promise.Swap(noHash) == cancelledPromise { // during the add
		f.delete(hash)
	}
}

// A ristrettoHasher gives the hashes that [z.KeyToHash] or the user's KeyToHash do.
//
// For the usual keys it reads the key's memory itself. That spares a miss the
// second hash, and any lookup a switch on the type, or for a named type reflection.
type ristrettoHasher[K ristretto.Key] struct {
	keyToHash      func(K) (first, second uint64)
	isText, isWord bool
}

// These two are for keys of their kind alone. A slice starts as a string does.
func ristrettoKeyText[K ristretto.Key](key K) string { return *(*string)(unsafe.Pointer(&key)) }
func ristrettoKeyWord[K ristretto.Key](key K) uint64 { return *(*uint64)(unsafe.Pointer(&key)) }

func newRistrettoHasher[K ristretto.Key](keyToHash func(K) (uint64, uint64)) ristrettoHasher[K] {
	switch t := reflect.TypeFor[K](); {
	case keyToHash != nil:
		return ristrettoHasher[K]{keyToHash: keyToHash}
	case t.Kind() == reflect.String || t.Kind() == reflect.Slice:
		return ristrettoHasher[K]{isText: true, keyToHash: func(key K) (uint64, uint64) {
			return z.MemHashString(ristrettoKeyText(key)), xxhash.Sum64String(ristrettoKeyText(key))
		}}
	case t.Size() == 8:
		return ristrettoHasher[K]{isWord: true, keyToHash: func(key K) (uint64, uint64) { return ristrettoKeyWord(key), 0 }}
	}
	return ristrettoHasher[K]{keyToHash: z.KeyToHash[K]}
}

// Generic code is compiled in the user's package, which can inline the filter's
// lookup only if this one has done so too.
var _ *Ristretto[string, struct{}]
