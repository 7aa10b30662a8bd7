package load

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A loadContext is a loader's context. It has the values of the caller who
// started the call, but not its cancellation. A loader may keep it for ever, so it
// is the one part of a call that is never recycled.
//
// It makes the real context only when it must, since that takes a timer and several
// allocations, which a loader that never waits does not need.
type loadContext[K comparable, V any] struct {
	values context.Context
	runner *Runner[K, V] // Value(runner) is this context, by which a nested request finds its parent
	inner  atomic.Pointer[cancellable]

	// Guarded by Runner.mu:
	deadline clock.Instant // fixed once the call has a slot
	call     *call[K, V]   // nil once the loader has returned
}

type cancellable struct {
	context.Context
	cancel context.CancelFunc
}

// endedUnused stands for the real context of a call that ended without one.
var endedUnused = &cancellable{cancel: func() {}}

func (c *loadContext[K, V]) real() context.Context {
	for {
		inner := c.inner.Load()
		if inner != nil && inner != endedUnused {
			return inner.Context
		}
		deadline, _ := c.Deadline()
		ctx, cancel := context.WithDeadline(context.WithoutCancel(c.values), deadline)
		if inner == endedUnused {
			cancel()
		}
		if !c.inner.CompareAndSwap(inner, &cancellable{ctx, cancel}) {
			cancel()
		}
	}
}

func (c *loadContext[K, V]) end() {
	if !c.inner.CompareAndSwap(nil, endedUnused) {
		c.inner.Load().cancel()
	}
}

func (c *loadContext[K, V]) Deadline() (time.Time, bool) {
	return time.Now().Add(c.deadline.Sub(c.runner.config.Clock.Now())), true
}

func (c *loadContext[K, V]) Done() <-chan struct{} { return c.real().Done() }

func (c *loadContext[K, V]) Err() error {
	if c.inner.Load() == nil && c.runner.config.Clock.Now() < c.deadline {
		return nil
	}
	return c.real().Err()
}

func (c *loadContext[K, V]) Value(key any) any {
	switch {
	case key == any(c.runner):
		return c
	case c.inner.Load() == nil:
		return context.WithoutCancel(c.values).Value(key)
	}
	return c.real().Value(key) // package context finds what to cancel with by way of Value
}
