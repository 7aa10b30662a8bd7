package cachefilter

import (
	"context"
	"slices"
	"time"
)

// A load is one call of a loader, on a goroutine of its own so that it can
// outlive the caller who started it.
type load[K comparable, V any] struct {
	kind loadKind

	// Guarded by Cache.mu:
	flights []*flight[K, V] // fixed once it has started
	waiters int             // summed over the flights
	started bool
	ended   bool // its result is decided
	born    instant
	cancel  context.CancelFunc

	done     chan struct{} // closed once panicked and the flights' results are set
	panicked *loaderPanic
}

// A loadKind tells what started a load.
type loadKind uint8

const (
	singleLoad  loadKind = iota
	bulkLoad             // it prefers LoadMany, even for one key
	refreshLoad          // it holds a slot from the start
)

// A flight is one key's part in a load. While it is in Cache.flights, callers
// join it and its result will be stored. A write fences it by taking it out.
type flight[K comparable, V any] struct {
	key     K
	load    *load[K, V]
	waiters int // guarded by Cache.mu
	audit   bool

	value V
	err   error
}

// closeGrace is how long Close waits for loaders to notice their contexts.
const closeGrace = time.Second

// startLoad starts a load. The caller holds mu, and adds the flights before it
// lets go.
func (c *Cache[K, V]) startLoad(ctx context.Context, kind loadKind) *load[K, V] {
	l := &load[K, V]{kind: kind, done: make(chan struct{})}
	c.loads[l] = struct{}{}
	go c.runLoad(context.WithoutCancel(ctx), l)
	return l
}

func (c *Cache[K, V]) addFlight(l *load[K, V], key K) *flight[K, V] {
	f := &flight[K, V]{key: key, load: l}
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
	defer c.unregister(l)

	if l.kind != refreshLoad && !c.slots.acquire(l.done) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.LoadTimeout)
	defer cancel()
	if !c.begin(l, cancel) {
		c.slots.release()
		return
	}
	// The waiters do not depend on the loader to honour its context.
	defer context.AfterFunc(ctx, func() { c.timeOut(l, ctx.Err()) })()

	c.callLoader(ctx, l, func(r loadResult[K, V]) {
		c.slots.release()
		// A loader that ran out of time may have left out keys that exist.
		if r.err == nil {
			r.err = ctx.Err()
		}
		c.finish(l, r, &gone)
	})
}

// begin fixes the keys of a load, and reports whether it is still wanted.
func (c *Cache[K, V]) begin(l *load[K, V], cancel context.CancelFunc) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.ended {
		return false
	}
	l.flights = slices.DeleteFunc(l.flights, func(f *flight[K, V]) bool { return f.waiters == 0 })
	l.started, l.born, l.cancel = true, c.now(), cancel
	c.counts.loads++
	return true
}

// finish stores a loader's result and gives it to the waiters, unless the load
// has already ended another way.
func (c *Cache[K, V]) finish(l *load[K, V], r loadResult[K, V], gone *exits[K, V]) {
	if r.panicked != nil {
		c.logPanic(r.panicked)
	}
	c.mu.Lock()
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
	if e != nil {
		if e.timer != nil {
			e.timer.born = f.load.born
		}
		c.negatives.forget(hash, f.key)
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
	for _, f := range l.flights {
		f.err = err
		if c.release(f) && l.kind == refreshLoad {
			c.postponeRefresh(c.contents.Load().index.find(c.hash(f.key), f.key))
		}
	}
	close(l.done)
}

func (c *Cache[K, V]) unregister(l *load[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loads, l)
	if c.closed.Load() && len(c.loads) == 0 {
		close(c.loadsEnded)
	}
}

// closeToWrites makes every later write and load fail, and ends the loads that
// are under way.
func (c *Cache[K, V]) closeToWrites() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed.Store(true)
	if len(c.loads) == 0 {
		close(c.loadsEnded)
	}
	for l := range c.loads {
		c.abort(l, ErrClosed)
		if l.started {
			l.cancel()
		}
	}
}

func (c *Cache[K, V]) awaitLoaders() {
	grace := time.NewTimer(closeGrace)
	defer grace.Stop()
	select {
	case <-c.loadsEnded:
	case <-grace.C:
	}
}
