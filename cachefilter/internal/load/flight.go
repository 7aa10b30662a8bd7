package load

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A Flight is the load of one key.
type Flight[K comparable, V any] struct {
	Key  K
	load func(context.Context) (V, error) // if set, in place of the runner's loaders

	// These are for the sink, and the runner does not look at them.
	Hash      uint64
	Cost      int64
	TTL       time.Duration
	Audit     func(found bool)
	RefreshAt *atomic.Int64 // of the value that it reloads

	// The result, which the sink may read, and callers once the flight has ended.
	Value   V
	Err     error
	replied bool // the result is the loader's own
	ended   atomic.Bool

	// Guarded by Runner.mu once others can find the flight. The last two are fixed
	// once the sink has taken it.
	waiters int32       // a refresh counts as one
	call    *call[K, V] // nil until it is in a lane
	owner   *Request[K, V]
	joiners []*Request[K, V]
}

// Ended reports whether the flight has its result.
func (f *Flight[K, V]) Ended() bool { return f.ended.Load() }

// A call is one call of a loader.
type call[K comparable, V any] struct {
	ctx     *loadContext[K, V]
	starter *Request[K, V] // valid until the call's flights end
	parent  *call[K, V]    // that of a nested call
	kind    Kind

	// Guarded by Runner.mu:
	state         state
	ran           bool            // it reached the loader
	borrowedEarly bool            // it got its parent's slot while it was planned
	abandoned     int32           // flights that ended before it ran
	flights       []*Flight[K, V] // fixed once it is running or decided
	only          [1]*Flight[K, V]
	began         clock.Instant // when it was queued, and then when it got a slot

	lane   *lane[K, V]   // nil for the call of one request
	sealed chan struct{} // in a lane: closed when it takes no more flights

	list       *list[K, V] // the one that it is in, if any
	prev, next *call[K, V]

	nesting *nesting[K, V] // nil unless its loader has made a request, or it has borrowed a slot
}

type state uint8

const (
	planned state = iota
	queued
	gathering
	running
	decided
)

// A list is a queue of calls, linked through the calls themselves.
type list[K comparable, V any] struct {
	front, back *call[K, V]
	len         int
}

func (l *list[K, V]) push(c *call[K, V]) {
	c.list = l
	l.link(l.back, c)
	l.link(c, nil)
	l.len++
}

// link makes b follow a. Either may be nil, for an end of the list.
func (l *list[K, V]) link(a, b *call[K, V]) {
	if a == nil {
		l.front = b
	} else {
		a.next = b
	}
	if b == nil {
		l.back = a
	} else {
		b.prev = a
	}
}

func (c *call[K, V]) leaveList() {
	if l := c.list; l != nil {
		l.link(c.prev, c.next)
		l.len--
		c.list, c.prev, c.next = nil, nil, nil
	}
}
