package cachefilter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func (c *Cache[K, V]) startGuard() error {
	if c.config.Source == nil {
		return nil
	}
	g, err := guard.New(guard.Config[K]{
		Source:   c.config.Source,
		MaxLag:   c.config.MaxLag,
		Logger:   c.config.Logger,
		OnChange: c.rowsChanged,
		OnReset: func() {
			gone := new(exits[K, V])
			c.clear(gone)
			c.notifyAside(gone)
		},
	})
	if err != nil {
		return fmt.Errorf("cachefilter: %w", err)
	}
	c.guard, c.fed = g, g.HasFeed()
	return nil
}

func (c *Cache[K, V]) rowsChanged(keys []K) {
	gone := new(exits[K, V])
	for batch := range slices.Chunk(keys, roundSize) {
		c.mu.Lock()
		for _, key := range batch {
			c.invalidate(c.hash(key), key, gone)
		}
		c.mu.Unlock()
	}
	c.notifyAside(gone)
}

// notifyAside keeps OnEvict off the feed's goroutine, where a slow one would
// end the lease and one that calls Sync would wait for itself.
func (c *Cache[K, V]) notifyAside(gone *exits[K, V]) {
	if gone.owed != nil {
		go c.notify(gone)
	}
}

// currentAsOf returns the instant up to which the cache has heard of every
// change to the store. With no other writers, that is for ever.
func (c *Cache[K, V]) currentAsOf() instant {
	if !c.fed {
		return never
	}
	return instant(c.guard.CurrentAsOf().Sub(c.start))
}

// screen decides what to do about a key that missed: answer that it is absent,
// or load it, perhaps as an audit of the guard.
func (c *Cache[K, V]) screen(key K) (absent, audit bool) {
	if c.guard != nil {
		audit = c.config.Audit > 0 && rand.Float64() < c.config.Audit
		if !audit && c.guard.Absent(key) {
			return true, false
		}
	}
	if absent = c.knownMissing(c.hash(key), key); absent {
		c.lookups.count(negativeHit)
	}
	return absent, audit
}

// Ready waits until keys that the Source rules out are answered without a load.
// The cache serves before that, by loading them. Ready returns at once with an
// error in the Source's set-up, and waits out other failures until ctx ends.
// Without a Source it has nothing to wait for.
func (c *Cache[K, V]) Ready(ctx context.Context) error {
	return c.askGuard(ctx, (*guard.Guard[K]).Ready)
}

// Sync waits until the cache reflects every change to the Source's store that
// was committed before the call. Its errors are those of [Cache.Ready].
func (c *Cache[K, V]) Sync(ctx context.Context) error {
	return c.askGuard(ctx, (*guard.Guard[K]).Sync)
}

func (c *Cache[K, V]) askGuard(ctx context.Context, wait func(*guard.Guard[K], context.Context) error) error {
	if c.closed.Load() {
		return ErrClosed
	}
	if c.guard == nil {
		return nil
	}
	return ownError(wait(c.guard, ctx))
}

// Write runs a change to the store's row for key, and returns its error. The
// change must be committed when write returns. The key is admitted before the
// change and invalidated after it, even if it fails or panics, so a read after
// Write sees the store as it then is. After Close, write is not called.
func (c *Cache[K, V]) Write(ctx context.Context, key K, write func(context.Context) error) error {
	if c.closed.Load() {
		return ErrClosed
	}
	defer c.Del(key)
	if c.guard == nil {
		return write(ctx)
	}
	return ownError(c.guard.Write(ctx, key, write))
}

// ownError puts the cache's ErrClosed for the guard's.
func ownError(err error) error {
	if errors.Is(err, guard.ErrClosed) {
		return ErrClosed
	}
	return err
}
