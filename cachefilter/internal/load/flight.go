package load

import (
	"context"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A Sink takes the result of one flight, before its callers do.
type Sink[V any] interface {
	// Store takes a value, or with found false its absence, from a loader that ran
	// between the two instants. It returns the cost of the value if it kept one,
	// or else 0. A panic in it fails the flight.
	Store(value V, found bool, began, ended clock.Instant) (cost int64)

	// Fail is called in place of Store, or after its panic.
	Fail()

	// Discard takes a value that was not kept, and that reached no caller. It
	// returns its cost.
	Discard(value V) (cost int64)
}

// A Flight is the load of one key. [Request.Prepare] sets it up.
type Flight[K comparable, V any] struct {
	Key   K
	Alone bool // it shares its call with no other key

	load    func(context.Context) (V, error) // if set, in place of the runner's loaders
	sink    Sink[V]
	refresh bool

	// The result is set, then ended, and then done is closed.
	value     V
	err       error
	panicked  bool // err is this flight's own Panic, not one that a loader passed on
	sharedErr bool // err is that of a whole call, and any key in it may be the cause
	lost      bool // the value was not stored, and no caller takes it
	ended     atomic.Bool
	done      chan struct{}

	// Guarded by Runner.mu:
	call      *call[K, V]      // nil until it is submitted
	room      [1]*Flight[K, V] // for that call's flights, since there is usually one
	waiters   int
	withdrawn bool // its result would not be stored
}

// hasRun reports whether the loader has been called. It needs the runner's lock.
func (f *Flight[K, V]) hasRun() bool { return f.call != nil && f.call.ran }

func (f *Flight[K, V]) fail(err error) {
	f.value, f.err = *new(V), err
	f.sink.Fail()
	f.ended.Store(true)
}

// Withdraw says that f's result is no longer worth storing. If f is a refresh that
// has yet to run, it never will and its sink hears nothing, which Withdraw reports.
func (r *Runner[K, V]) Withdraw(f *Flight[K, V]) (ended bool) {
	if !f.refresh {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f.withdrawn = true
	return r.abandon(f)
}

// abandon ends a flight that has yet to run and has no waiter, and reports whether
// it did. It needs the runner's lock.
func (r *Runner[K, V]) abandon(f *Flight[K, V]) bool {
	c := f.call
	if f.waiters > 0 || c != nil && c.state >= running || f.ended.Swap(true) {
		return false
	}
	if c == nil {
		return true
	}
	if c.lane != nil {
		c.lane.undecided--
	}
	if c.abandoned++; 2*c.abandoned >= len(c.flights) {
		c.dropAbandoned()
	}
	if len(c.flights) == 0 {
		r.decide(c, 0)
	}
	return true
}
