package load

import (
	"cmp"
	"context"
	"reflect"
	"runtime"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

const (
	// How long a call waits for more flights.
	missLinger    = time.Millisecond
	refreshLinger = 2 * time.Millisecond // longer, since it holds up nobody

	defaultRefreshBatch = 1000 // keys, without MaxBatch
)

// A lane gathers the flights of different requests into calls of LoadMany. The
// runner's lock guards it.
type lane[K comparable, V any] struct {
	open      *call[K, V] // it takes more flights until it runs or is full
	undecided int         // flights

	lastArrival  clock.Instant
	crowdedUntil clock.Instant // requests have lately come close together

	// A few callers in a loop never fill a call. Once two calls in a row have
	// waited in vain at one size, a call of that size goes at once, until more
	// flights than that are under way.
	lastWaitedAt, usualSize int
}

// fillLane puts flights into one call, and returns those that did not fit. If the
// call is new, it also returns the state in which it was admitted.
func (r *Runner[K, V]) fillLane(q *Request[K, V], flights []*Flight[K, V]) (rest []*Flight[K, V], c *call[K, V], admitted state) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l, now := &r.misses, r.config.Clock.Now()
	if q.kind == Refresh {
		l = &r.refreshes
	}
	if l.undecided > 0 && len(flights) == len(q.forLane) && now < l.lastArrival.Plus(missLinger) {
		l.crowdedUntil = now.Plus(2 * missLinger)
	}
	l.lastArrival = now

	// Only MaxBatch allows a caller's key to be loaded with another's values.
	if l.open != nil && r.config.MaxBatch == 0 && !sameContext(l.open.ctx.values, q.ctx) {
		l.open.seal()
	}
	if l.open == nil {
		l.open = q.plan(new(call[K, V]))
		l.open.lane, l.open.sealed = l, make(chan struct{})
	}
	c, room := l.open, cmp.Or(r.config.MaxBatch, defaultRefreshBatch)-len(l.open.flights)
	n := min(room, len(flights))
	for _, f := range flights[:n] {
		f.call, c.flights = c, append(c.flights, f)
	}
	l.undecided += n
	if l.undecided > l.usualSize {
		l.usualSize = 0
	}
	if n == room || len(c.flights) == l.usualSize {
		c.seal()
	}
	if c.state == planned {
		admitted = r.admit(c, now)
	}
	return flights[n:], c, admitted
}

// sameContext is ==, which would panic for some types.
func sameContext(a, b context.Context) bool { return reflect.ValueOf(a).Comparable() && a == b }

// seal makes c take no more flights. It needs the runner's lock.
func (c *call[K, V]) seal() {
	if c.lane != nil && c.lane.open == c {
		c.lane.open = nil
		close(c.sealed)
	}
}

// gather waits a moment for more flights, and reports whether c is still to run.
// A miss that is alone does not wait, as in Nagle's algorithm.
func (r *Runner[K, V]) gather(c *call[K, V]) bool {
	runtime.Gosched() // callers that are ready to run get to show that it is not alone
	waitedOut := false
	if wait := r.lingerOf(c); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
			waitedOut = true
		case <-c.sealed:
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := c.lane; waitedOut && l == &r.misses {
		if len(c.flights) == l.lastWaitedAt {
			l.usualSize = l.lastWaitedAt
		}
		l.lastWaitedAt = len(c.flights)
	}
	if c.state == gathering {
		r.beginRunning(c)
	}
	return c.state == running
}

func (r *Runner[K, V]) lingerOf(c *call[K, V]) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch now := r.config.Clock.Now(); {
	case c.lane == &r.refreshes:
		return c.began.Plus(refreshLinger).Sub(now)
	case now < c.lane.crowdedUntil:
		return c.began.Plus(missLinger).Sub(now)
	}
	return 0
}
