package load

import (
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A call is one call of a loader.
type call[K comparable, V any] struct {
	ctx  loadContext[K, V]
	kind Kind

	lane   *lane[K, V]   // nil for the call of one request
	sealed chan struct{} // in a lane: closed when it takes no more flights

	// Guarded by Runner.mu, and fixed from when the call runs until it is released:
	ran       bool // it reached the loader
	size      int  // flights when it did
	flights   []*Flight[K, V]
	abandoned int           // flights in that slice that have ended
	began     clock.Instant // when it was queued, and then when it got a slot
	deadline  clock.Instant

	// Guarded by Runner.mu:
	state      state
	sharedErr  bool // its loader failed, and any one of its keys may be the cause
	awaited    bool // a caller was waiting when it was decided
	splitsLeft *int // shared by the retries of one refresh

	list       *callList[K, V] // nil once it is decided
	prev, next *call[K, V]
	nextReady  *call[K, V]
	nesting[K, V]
}

type state uint8

const (
	queued state = iota
	gathering
	running
	decided
)

func (c *call[K, V]) add(f *Flight[K, V]) { f.call, c.flights = c, append(c.flights, f) }

func (c *call[K, V]) live() int { return len(c.flights) - c.abandoned }

// dropAbandoned makes a new slice, so that the room for a large batch is freed too.
func (c *call[K, V]) dropAbandoned() {
	if c.abandoned > 0 {
		live := slices.DeleteFunc(c.flights, func(f *Flight[K, V]) bool { return f.ended.Load() })
		c.flights, c.abandoned = slices.Clone(live), 0
	}
}

// A callList is a ring of calls in the order of their arrival. container/list would
// allocate for each.
type callList[K comparable, V any] struct{ oldest *call[K, V] }

func (l *callList[K, V]) push(c *call[K, V]) {
	if l.oldest == nil {
		l.oldest, c.prev = c, c
	}
	c.list, c.prev, c.next = l, l.oldest.prev, l.oldest
	c.prev.next, c.next.prev = c, c
}

func (l *callList[K, V]) remove(c *call[K, V]) {
	if c.next == c {
		l.oldest = nil
	} else if l.oldest == c {
		l.oldest = c.next
	}
	c.prev.next, c.next.prev = c.next, c.prev
	c.list, c.prev, c.next = nil, nil, nil
}
