package cachefilter

import (
	"context"
	"errors"
	"fmt"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func (c *Cache[K, V]) startGuard() error {
	if c.config.Source == nil {
		return nil
	}
	c.doubtAll() // a standby may lack the last writes of the process before this one
	c.guardSet = make(chan struct{})
	defer close(c.guardSet)
	g, err := guard.New(guard.Config[K]{
		Source:     c.config.Source,
		MaxLag:     c.config.MaxLag,
		ReplicaLag: c.config.ReplicaLag,
		Logger:     c.config.Logger,
		OnChange:   c.dropChanged,
		OnReset:    c.dropAll,
	})
	if err != nil {
		return fmt.Errorf("cachefilter: %w", err)
	}
	if c.guard, c.fed = g, g.HasFeed(); c.fed {
		c.leaseEnd.Store(int64(longAgo))
	}
	return nil
}

// Ready waits until the Source is trusted. The cache serves before that, and
// loads every key that it lacks. A feed drops every value when it opens, so call Ready before
// you warm the cache. It returns at once with an error in the Source's set-up,
// and waits out other failures until ctx ends. Without a Source it has nothing
// to wait for.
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
//
// A write that fails may still commit. Without a feed to tell of that, what is
// loaded in the following minute ends with that minute.
func (c *Cache[K, V]) Write(ctx context.Context, key K, write func(context.Context) error) error {
	if c.closed.Load() {
		return ErrClosed
	}
	failed := true // unless it returns
	defer func() {
		if failed && !c.hasProvenFeed() {
			c.del(key, c.afterFailedWrite())
		} else {
			c.Del(key)
		}
	}()
	var err error
	if c.guard == nil {
		err = write(ctx)
	} else {
		err = ownError(c.guard.Write(ctx, key, write))
	}
	failed = err != nil
	return err
}

// hasProvenFeed reports whether a feed will tell of a late commit. Until its first
// barrier, a source may yet turn out to be a SoleWriter inside a wrapper. A group
// knows only what its caches report.
func (c *Cache[K, V]) hasProvenFeed() bool {
	return c.guard != nil && !c.config.hasGroup() && !c.guard.CurrentAsOf().IsZero() && c.guard.HasFeed()
}

// Changed says that a change to the rows with these keys has been committed. A
// read after it sees the store as it then is. It is for keys that are known only
// afterwards, such as generated ids, and for transactions of many rows.
func (c *Cache[K, V]) Changed(keys ...K) {
	if c.guard != nil {
		c.guard.Changed(keys...)
	}
	for _, key := range keys {
		c.Del(key)
	}
}

// ownError puts the cache's ErrClosed for the guard's.
func ownError(err error) error {
	if errors.Is(err, guard.ErrClosed) {
		return ErrClosed
	}
	return err
}
