package cachefilter

import (
	"context"
	"errors"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
)

var (
	errNoLoader = errors.New("cachefilter: no loader: set Config.Load or Config.LoadMany")
	errNilLoad  = errors.New("cachefilter: GetOrLoadFunc needs a function")
)

// GetOrLoad returns the value for key, and loads it if it is not cached. The
// error is [ErrNotFound] if the key does not exist, or else the loader's, the
// context's or [ErrClosed]. Errors are never cached.
//
// Callers of one key share one load, and each waits only as long as its own
// context allows. The load has none of their context values, unless
// Config.LoadContext passes them on, and ends at LoadTimeout or Close.
//
// If the key is written during the load, those who were waiting get the load's
// result, but it is not stored and no later caller sees it. If the loader panics,
// the call that started it panics too, the others get an error, and the panic is logged.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K) (value V, err error) {
	by := caller[V]{ctx: ctx}
	value, ok, hash := c.read(key, &by)
	if !ok {
		value, _, err = c.loadOne(hash, key, &by)
	}
	return value, err
}

// Lookup is [Cache.GetOrLoad], and also says how the call was answered.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (V, Outcome, error) {
	by := caller[V]{ctx: ctx}
	value, ok, hash := c.read(key, &by)
	if ok {
		return value, Hit, nil
	}
	return c.loadOne(hash, key, &by)
}

// GetOrLoadFunc is [Cache.GetOrLoad] with load in place of the configured
// loaders, also for a refresh that the call starts. If the key is already
// loading, the call shares that load and does not use its own. load runs on
// another goroutine, and may outlast the call.
func (c *Cache[K, V]) GetOrLoadFunc(ctx context.Context, key K, load func(context.Context) (V, error)) (value V, err error) {
	if load == nil {
		return value, errNilLoad
	}
	by := caller[V]{ctx, load}
	value, ok, hash := c.read(key, &by)
	if !ok {
		value, _, err = c.loadOne(hash, key, &by)
	}
	return value, err
}

func (c *Cache[K, V]) loadOne(hash uint64, key K, by *caller[V]) (value V, _ Outcome, _ error) {
	if by.load == nil && !c.config.hasLoader() {
		return value, 0, errNoLoader
	}
	misses := [...]miss[K, V]{{hash: hash, key: key}}
	m := &misses[0]
	if c.screen(m) {
		return value, RuledOut, ErrNotFound
	}
	c.fetch(by, load.Single, misses[:])
	return m.value, m.outcome, m.err
}

// GetOrLoadMany is [Cache.GetOrLoad] for several keys. Those that are neither
// cached nor already loading go to LoadMany, in one call unless MaxBatch is set.
// A key that does not exist is left out of the result, which is nil if none
// does. With an error, the result has every value that was cached or had arrived.
func (c *Cache[K, V]) GetOrLoadMany(ctx context.Context, keys []K) (values map[K]V, err error) {
	switch {
	case !c.config.hasLoader():
		return nil, errNoLoader
	case c.closed.Load():
		return nil, ErrClosed
	}
	found := func(key K, value V) {
		if values == nil {
			values = make(map[K]V, len(keys))
		}
		values[key] = value
	}
	by := caller[V]{ctx: ctx}
	misses := c.readMany(keys, &by, found)
	if len(misses) > 0 {
		c.fetch(&by, load.Bulk, misses)
	}
	for i := range misses {
		if m := &misses[i]; m.err == nil {
			found(m.key, m.value)
		} else if err == nil && m.failed() {
			err = m.err
		}
	}
	return values, err
}
