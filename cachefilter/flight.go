package cachefilter

import (
	"container/list"
	"context"
	"time"
)

// A load is one call of a loader, on a goroutine of its own so that it can
// outlive the caller who started it.
type load[K comparable, V any] struct {
	kind   loadKind
	values context.Context // of the caller who started it

	// Guarded by Cache.mu:
	flights []*flight[K, V] // fixed once it has started
	waiters int             // summed over the flights
	queued  *list.Element   // nil once it has started
	ended   bool            // its result is decided
	born    instant
	cancel  context.CancelFunc

	done     chan struct{} // closed once panicked and the flights' results are set
	panicked *loaderPanic
}

// A loadKind tells what started a load.
type loadKind uint8

const (
	singleLoad loadKind = iota
	bulkLoad            // it prefers LoadMany, even for one key
	refreshLoad
)

// A flight is one key's part in a load. While it is in Cache.flights, callers
// join it and its result will be stored. A write fences it by taking it out.
type flight[K comparable, V any] struct {
	key     K
	load    *load[K, V]
	waiters int // guarded by Cache.mu
	audit   bool
	cost    int64 // for the value; 0 leaves it to Config.Cost
	ttl     time.Duration

	value V
	err   error
}

func (c *Cache[K, V]) addFlight(l *load[K, V], key K) *flight[K, V] {
	f := &flight[K, V]{key: key, load: l, ttl: c.config.TTL}
	l.flights = append(l.flights, f)
	if storable(key) {
		c.flights[key] = f
	}
	return f
}

// release ends f's claim on its key, and reports whether it still had one. The
// caller holds mu.
func (c *Cache[K, V]) release(f *flight[K, V]) bool {
	if c.flights[f.key] != f {
		return false
	}
	delete(c.flights, f.key)
	return true
}

func (c *Cache[K, V]) runLoad(ctx context.Context, l *load[K, V]) {
	// OnEvict comes last, since it may ask for the same key or need the slot.
	var gone exits[K, V]
	defer c.notify(&gone)
	defer l.cancel()
	// The waiters do not depend on the loader to honour its context.
	defer context.AfterFunc(ctx, func() { c.timeOut(l, ctx.Err()) })()

	c.callLoader(ctx, l, func(r loadResult[K, V]) {
		if r.err == nil {
			r.err = ctx.Err() // a loader that ran out of time may have left out keys that exist
		}
		c.finish(l, r, &gone)
	})
}

// finish stores a loader's result and gives it to the waiters, unless the load
// has already ended another way.
func (c *Cache[K, V]) finish(l *load[K, V], r loadResult[K, V], gone *exits[K, V]) {
	if r.panicked != nil {
		c.logPanic(r.panicked)
	}
	c.mu.Lock()
	c.vacate(l)
	if l.ended {
		c.mu.Unlock()
		return
	}
	c.counts.loadTime += time.Duration(c.now() - l.born)
	if r.err != nil {
		l.panicked = r.panicked
		c.unlockAndFail(l, r.err)
		return
	}
	l.ended = true
	for i, f := range l.flights {
		if i > 0 {
			c.mu.Lock()
		}
		c.land(f, r.entries[i], gone)
		c.unlockAndCatchUp(gone)
	}
	close(l.done)
}

// land records one key's result: its entry, or nil if it does not exist. The
// caller holds mu.
func (c *Cache[K, V]) land(f *flight[K, V], e *entry[K, V], gone *exits[K, V]) {
	if e == nil {
		f.err = ErrNotFound
	} else {
		f.value = e.value
	}
	if !c.release(f) || c.closed.Load() {
		return
	}
	hash := c.hash(f.key)
	c.negatives.forget(hash, f.key)
	if e != nil {
		if e.timer != nil {
			e.timer.born = f.load.born
		}
		c.store(e, gone)
		return
	}
	c.drop(hash, f.key, Deleted, gone)
	if ttl := c.config.NegativeTTL; ttl > 0 {
		expires := c.now().plus(ttl)
		c.negatives.remember(hash, f.key, f.load.born, expires, c.config.MaxNegatives)
		c.wakeForExpiry(expires)
	}
}

func (c *Cache[K, V]) timeOut(l *load[K, V], err error) {
	c.mu.Lock()
	if l.ended {
		c.mu.Unlock()
		return
	}
	c.counts.loadTime += time.Duration(c.now() - l.born)
	c.unlockAndFail(l, err)
}

// unlockAndFail ends a load that ran and failed, and logs the error if no caller
// will see it.
func (c *Cache[K, V]) unlockAndFail(l *load[K, V], err error) {
	c.counts.loadFailures++
	unseen := l.waiters == 0 && l.panicked == nil
	c.abort(l, err)
	c.mu.Unlock()
	if unseen && c.config.Logger != nil {
		c.config.Logger.Warn("cachefilter: background load failed", "keys", len(l.flights), "refresh", l.kind == refreshLoad, "error", err)
	}
}

// abort ends a load with an error, unless it has ended. The caller holds mu.
func (c *Cache[K, V]) abort(l *load[K, V], err error) {
	if l.ended {
		return
	}
	l.ended = true
	c.unqueue(l)
	for _, f := range l.flights {
		f.err = err
		if c.release(f) && l.kind == refreshLoad {
			c.postponeRefresh(c.contents.Load().index.find(c.hash(f.key), f.key))
		}
	}
	close(l.done)
}
