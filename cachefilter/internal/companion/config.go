package companion

import "github.com/dgraph-io/ristretto/v2"

// A hashed value carries its key's hash, since OnExit is told only the value.
// The hash is noHash in the zero values that ristretto reports when it found none.
type hashed[V any] struct {
	value V
	hash  uint64
}

// wrapConfig returns the user's Config for values that carry their hash.
func (c *Cache[K, V]) wrapConfig(user ristretto.Config[K, V]) *ristretto.Config[K, hashed[V]] {
	config := &ristretto.Config[K, hashed[V]]{
		NumCounters:            user.NumCounters,
		MaxCost:                user.MaxCost,
		BufferItems:            user.BufferItems,
		Metrics:                user.Metrics,
		KeyToHash:              c.hasher.keyToHash,
		IgnoreInternalCost:     user.IgnoreInternalCost,
		TtlTickerDurationInSec: user.TtlTickerDurationInSec,
		OnEvict: func(i *ristretto.Item[hashed[V]]) {
			if i.Value.hash != noHash {
				// Ristretto gives an item's Expiration only when it sweeps it.
				c.metrics.countEviction(i.Cost, !i.Expiration.IsZero())
			}
			callWithItem(user.OnEvict, i)
		},
		OnReject: func(i *ristretto.Item[hashed[V]]) {
			c.metrics.countRejection()
			callWithItem(user.OnReject, i)
		},
		OnExit: func(v hashed[V]) {
			c.filter.delete(v.hash)
			if user.OnExit != nil {
				user.OnExit(v.value)
			}
		},
	}
	if user.Cost != nil {
		config.Cost = func(v hashed[V]) int64 { return user.Cost(v.value) }
	}
	if user.ShouldUpdate != nil {
		config.ShouldUpdate = func(cur, prev hashed[V]) bool { return user.ShouldUpdate(cur.value, prev.value) }
	}
	return config
}

// callWithItem gives a user's callback, if there is one, the item without its hash.
func callWithItem[V any](callback func(*ristretto.Item[V]), i *ristretto.Item[hashed[V]]) {
	if callback == nil {
		return
	}
	item := &ristretto.Item[V]{Key: i.Key, Conflict: i.Conflict, Value: i.Value.value, Cost: i.Cost, Expiration: i.Expiration}
	callback(item)
	i.Value.value = item.Value // OnExit gets what the callback left there
}
