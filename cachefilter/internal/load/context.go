package load

import (
	"context"
	"sync"
	"time"
)

// A loadContext is a loader's context. It makes its timer only when the loader first
// asks whether it has ended, since that takes longer than the rest of a quick load.
type loadContext[K comparable, V any] struct {
	origin
	runner *Runner[K, V]
	call   *call[K, V]

	mu     sync.Mutex
	timed  context.Context // nil until it is needed
	cancel context.CancelFunc
	ended  bool
}

// An origin is what a call has from the request that made it.
type origin struct {
	values context.Context // the result of Config.LoadContext; never nil

	// outer is the context of the loader that made the request, in this cache or
	// another. Through it, a request finds its parent across caches.
	outer context.Context

	readAt time.Time // for a refresh: see ReadTime
}

// The keys by which a loader's context tells of itself. Its runner is one more.
type (
	outerKey  struct{}
	readAtKey struct{}
)

// ReadTime returns the time of the read that set off the refresh whose loader has
// ctx, and false for any other context. Such a loader must refresh only what was
// due by then. Otherwise loaders that read each other's keys would never stop.
func ReadTime(ctx context.Context) (time.Time, bool) {
	t, ok := ctx.Value(readAtKey{}).(time.Time)
	return t, ok
}

func (c *loadContext[K, V]) Value(key any) any {
	switch key.(type) {
	case outerKey:
		return c
	case readAtKey:
		if !c.readAt.IsZero() {
			return c.readAt
		}
	case interface{ isRunner() }:
		if key == any(c.runner) {
			return c.call
		}
	default:
		return c.usersValue(key)
	}
	if c.outer == nil {
		return nil
	}
	return c.outer.Value(key)
}

func (*Runner[K, V]) isRunner() {}

func (c *loadContext[K, V]) usersValue(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timed != nil {
		return c.timed.Value(key) // package context finds what to cancel with by way of Value
	}
	return context.WithoutCancel(c.values).Value(key)
}

func (c *loadContext[K, V]) Deadline() (time.Time, bool) { return c.withTimer().Deadline() }
func (c *loadContext[K, V]) Done() <-chan struct{}       { return c.withTimer().Done() }
func (c *loadContext[K, V]) Err() error                  { return c.withTimer().Err() }

func (c *loadContext[K, V]) withTimer() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timed == nil {
		left := c.call.deadline.Sub(c.runner.config.Clock.Recent())
		c.timed, c.cancel = context.WithTimeout(context.WithoutCancel(c.values), left)
		if c.ended {
			c.cancel()
		}
	}
	return c.timed
}

func (c *loadContext[K, V]) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.cancel != nil {
		c.cancel()
	}
}
