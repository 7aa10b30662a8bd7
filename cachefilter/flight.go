package cachefilter

import (
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// A flight is the load of one key, with what the cache needs in order to store its
// result. It is the store's claim on the key, and the runner's [load.Sink].
type flight[K comparable, V any] struct {
	load.Flight[K, V]
	cache *Cache[K, V]
	hash  uint64

	// These are fixed once others can find it.
	claim   *flight[K, V] // itself, or the flight for which it stands in
	ttl     time.Duration // without TTLFunc
	cost    int64         // 0 asks Config.Cost
	doubt   doubt.Doubt
	audited bool

	// A refresh knows the value that it reloads by when that was born. A pointer
	// would keep the value alive.
	refreshes bool
	oldBorn   clock.Instant

	standIn   atomic.Pointer[flight[K, V]] // the latest; see joinStandIn
	exitCause atomic.Uint32                // a store.Cause, for a value that is discarded
}

// keyState is what a flight must have seen in order to take the claim.
type keyState[K comparable, V any] = store.State[K, V, flight[K, V]]

func (c *Cache[K, V]) newFlight(q *load.Request[K, V], hash uint64, key K, by *caller[V]) *flight[K, V] {
	f := &flight[K, V]{cache: c, hash: hash, ttl: c.config.TTL}
	f.claim = f
	f.exitCause.Store(uint32(store.Expired))
	q.Prepare(&f.Flight, c.store.CopyKey(key), c.observeFunc(&f.Key, by.load), f)
	return f
}

// obsolete is the store's OnObsolete.
func (f *flight[K, V]) obsolete(why store.Cause) (ended bool) {
	if why != store.Evicted { // only a value that was stored can be
		f.exitCause.Store(uint32(why))
	}
	return f.cache.loads.Withdraw(&f.Flight)
}

// Store implements load.Sink.
func (f *flight[K, V]) Store(value V, found bool, began, now clock.Instant) (cost int64) {
	c := f.cache
	var r store.Result[K, V]
	if found {
		e := c.newEntry(f.hash, f.Key, value, f.cost, c.ttlOf(f.Key, value, f.ttl), now)
		if e != nil {
			stampLoaded(e, c.timers, began, f.doubt)
		}
		r = c.store.StoreLoaded(f.hash, f.Key, f.claim, e, now)
	} else {
		var a *store.Absence[K]
		if c.worthRemembering(f.Key, f.audited) {
			a = c.store.NewAbsence(f.hash, f.Key)
			a.Expires = now.Plus(c.config.NegativeTTL)
			stampLoaded(a, c.timers, began, f.doubt)
		}
		r = c.store.StoreMissing(f.hash, f.Key, f.claim, a)
	}
	c.finishAside(f.hash, &r)
	return r.Cost
}

// stampLoaded dates an entry from when its load began, since the store may have
// changed at any time after that.
func stampLoaded[K comparable, V any](e *store.Entry[K, V], timers bool, began clock.Instant, d doubt.Doubt) {
	e.Expires = d.Limit(e.Expires)
	if timers {
		e.Timers().Born = began
	}
}

// Fail implements load.Sink.
func (f *flight[K, V]) Fail() {
	c := f.cache
	// The pause comes first, or else a read could start another refresh at once.
	if e := c.store.Lookup(f.hash, f.Key); f.refreshes && e != nil && e.Timers().Born == f.oldBorn {
		e.Timers().RefreshAt.Store(int64(c.clock.Now().Plus(c.config.RefreshAfter)))
	}
	c.store.Release(f.hash, f.Key, f)
}

// Discard implements load.Sink. OnEvict is the last chance to free what the value holds.
func (f *flight[K, V]) Discard(value V) (cost int64) {
	c := f.cache
	if c.notifier == nil {
		return 0
	}
	why := store.Cause(f.exitCause.Load())
	if c.closed.Load() {
		why = store.Cleared
	}
	e := c.store.NewEntry(f.hash, f.Key)
	e.Value = value
	e.SetCost(1)
	defer c.store.Discard(e, why)
	defer func() { _ = recover() }() // a Cost that panics has been logged, or is of no use now
	e.SetCost(min(max(c.costOf(f.Key, value, f.cost), 1), policy.MaxCost))
	return e.Cost()
}
