package cachefilter

import (
	"context"
	"errors"
)

var errNoLoader = errors.New("cachefilter: no loader: set Config.Load or Config.LoadMany")

// GetOrLoad returns the value for key, and loads it if it is not cached. The
// error is [ErrNotFound] if the key does not exist, or else the loader's, the
// context's or [ErrClosed]. Errors are never cached.
//
// Callers of one key share one load, and each waits only as long as its own
// context allows. The load has the first caller's context values, and ends at
// LoadTimeout or Close. If the key is written during the load, those who were
// waiting get the load's result, but it is not stored and no later caller sees
// it. If the loader panics, the call that started it panics too, the others get
// an error, and the panic is logged.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K) (V, error) {
	return c.read(ctx, key, &key)
}

func (c *Cache[K, V]) loadOne(ctx context.Context, key K) (value V, err error) {
	if !c.config.hasLoader() {
		return value, errNoLoader
	}
	absent, audit := c.screen(key)
	if absent {
		return value, ErrNotFound
	}
	wants := [...]want[K, V]{{key: key, audit: audit}}
	if err := c.fetch(ctx, singleLoad, wants[:]); err != nil {
		return value, err
	}
	return wants[0].value, wants[0].err
}

// GetOrLoadMany is [Cache.GetOrLoad] for several keys. Those that are neither
// cached nor already loading go to LoadMany in one call. A key that does not
// exist is left out of the result, which is nil if none does. With an error,
// the result has the values that were at hand.
func (c *Cache[K, V]) GetOrLoadMany(ctx context.Context, keys []K) (map[K]V, error) {
	if !c.config.hasLoader() {
		return nil, errNoLoader
	}
	var values map[K]V
	found := func(key K, value V) {
		if values == nil {
			values = make(map[K]V, len(keys))
		}
		values[key] = value
	}
	var wants []want[K, V]
	for i, key := range keys {
		if value, ok := c.Get(key); ok {
			found(key, value)
		} else if absent, audit := c.screen(key); !absent {
			if wants == nil {
				wants = make([]want[K, V], 0, len(keys)-i)
			}
			wants = append(wants, want[K, V]{key: key, audit: audit})
		}
	}
	if len(wants) == 0 && !c.closed.Load() {
		return values, nil
	}
	err := c.fetch(ctx, bulkLoad, wants)
	for _, w := range wants {
		switch {
		case !w.known:
		case w.err == nil:
			found(w.key, w.value)
		case err == nil && !errors.Is(w.err, ErrNotFound):
			err = w.err
		}
	}
	return values, err
}

// A want is one caller's need of one key.
type want[K comparable, V any] struct {
	key    K
	audit  bool
	flight *flight[K, V]
	owner  bool // this caller started the flight

	known bool
	value V
	err   error
}

// fetch answers the wants, from loads that it joins or starts. It returns an
// error only if it has to give up.
func (c *Cache[K, V]) fetch(ctx context.Context, kind loadKind, wants []want[K, V]) error {
	if err := c.enlist(ctx, kind, wants); err != nil {
		return err
	}
	for i := range wants {
		w := &wants[i]
		if w.known {
			continue
		}
		select {
		case <-w.flight.load.done:
		case <-ctx.Done():
			c.withdraw(wants[i:])
			return ctx.Err()
		}
		if p := w.flight.load.panicked; p != nil && w.owner {
			c.withdraw(wants[i:])
			panic(p)
		}
		w.known, w.value, w.err = true, w.flight.value, w.flight.err
	}
	return nil
}

// enlist gives each want an answer that has arrived since its lookup, or else a
// flight to wait for.
func (c *Cache[K, V]) enlist(ctx context.Context, kind loadKind, wants []want[K, V]) error {
	ctxErr := ctx.Err()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return ErrClosed
	}
	if ctxErr != nil {
		return ctxErr
	}
	var l *load[K, V]
	for i := range wants {
		w := &wants[i]
		hash := c.hash(w.key)
		if e, _ := c.peek(hash, w.key); e != nil {
			w.known, w.value = true, e.value
			continue
		}
		if c.knownMissing(hash, w.key) {
			w.known, w.err = true, ErrNotFound
			continue
		}
		if w.flight = c.flights[w.key]; w.flight == nil || !c.joinable(w.flight.load) {
			if l == nil || c.config.LoadMany == nil {
				l = c.queueLoad(ctx, kind)
			}
			w.flight, w.owner = c.addFlight(l, w.key), true
			w.flight.audit = w.audit
		}
		w.flight.waiters++
		w.flight.load.waiters++
	}
	c.dispatch()
	return nil
}

// joinable is false for a load so old that it may have missed a change of which
// the feed has not told.
func (c *Cache[K, V]) joinable(l *load[K, V]) bool {
	return !c.fed || l.queued != nil || c.now()-max(l.born, c.currentAsOf()) < instant(c.config.MaxLag)
}

// withdraw takes a caller off its flights. One that has not started and that
// nobody waits for any more never will start.
func (c *Cache[K, V]) withdraw(wants []want[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range wants {
		if w.known {
			continue
		}
		f, l := w.flight, w.flight.load
		f.waiters--
		l.waiters--
		if l.queued == nil || f.waiters > 0 {
			continue
		}
		c.release(f)
		if l.waiters == 0 {
			c.abort(l, context.Canceled)
		}
	}
}
