package load

import (
	"context"
	"sync"
	"time"
)

// A loadContext is a loader's context. It has the values of the caller who
// started the call, but not its cancellation.
//
// It makes the real context on first use, since that takes a timer and five
// allocations, which a loader that works in memory does not need.
type loadContext[K comparable, V any] struct {
	values context.Context

	// Value(runner) is the call, by which a nested request finds its parent.
	runner *Runner[K, V]
	call   *call[K, V]

	mu     sync.Mutex
	inner  context.Context
	cancel context.CancelFunc
	ended  bool
}

func (c *loadContext[K, V]) real() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inner == nil {
		c.inner, c.cancel = context.WithDeadline(context.WithoutCancel(c.values), c.deadline())
		if c.ended {
			c.cancel()
		}
	}
	return c.inner
}

func (c *loadContext[K, V]) deadline() time.Time { return c.runner.config.Clock.Time(c.call.deadline) }

func (c *loadContext[K, V]) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.cancel != nil {
		c.cancel()
	}
}

func (c *loadContext[K, V]) Deadline() (time.Time, bool) { return c.deadline(), true }
func (c *loadContext[K, V]) Done() <-chan struct{}       { return c.real().Done() }
func (c *loadContext[K, V]) Err() error                  { return c.real().Err() }

func (c *loadContext[K, V]) Value(key any) any {
	if key == any(c.runner) {
		return c.call
	}
	return c.real().Value(key)
}
