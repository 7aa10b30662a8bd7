package cachefilter

import (
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// A sink is the cache as its loads see it. It stores their results.
type sink[K comparable, V any] Cache[K, V]

func (s *sink[K, V]) Loaded(f *load.Flight[K, V], began, now clock.Instant) {
	c := (*Cache[K, V])(s)
	latest := c.failedWrites.settledAt(f.Hash, began, now)
	var r store.Result[K, V]
	if f.Err == nil {
		e := c.newEntry(f.Hash, f.Key, f.Value, f.Cost, c.ttlOf(f.Key, f.Value, f.TTL), now)
		if e != nil {
			stampLoaded(e, c.timers, began, latest)
		}
		r = c.store.StoreLoaded(f.Hash, f.Key, f, e, now)
	} else {
		var a *store.Absence[K]
		if c.worthRemembering(f.Key, f.Audit != nil) {
			a = c.store.NewAbsence(f.Hash, f.Key)
			a.Expires = now.Plus(c.config.NegativeTTL)
			stampLoaded(a, c.timers, began, latest)
		}
		r = c.store.StoreMissing(f.Hash, f.Key, f, a)
	}
	c.finishAside(f.Hash, &r)
	if f.Audit != nil {
		f.Audit(f.Err == nil)
	}
}

// stampLoaded dates an entry from when its load began, since the store may have
// changed at any time after that.
func stampLoaded[K comparable, V any](e *store.Entry[K, V], timers bool, began, latest clock.Instant) {
	e.Expires = min(e.Expires, latest)
	if timers {
		e.Timers().Born = began
	}
}

func (s *sink[K, V]) Failed(f *load.Flight[K, V]) {
	c := (*Cache[K, V])(s)
	// The pause comes first, or else a read could start another refresh at once.
	if f.RefreshAt != nil {
		f.RefreshAt.Store(int64(c.clock.Now().Plus(c.config.RefreshAfter)))
	}
	c.store.Release(f.Hash, f.Key, f)
	if f.Audit != nil {
		f.Audit(false)
	}
}
