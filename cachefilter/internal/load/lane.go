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

// A lane gathers the flights of different requests into calls of LoadMany. A call
// goes when it is full or has lingered, and at once if its caller is alone. The
// runner's lock guards it.
type lane[K comparable, V any] struct {
	open      *call[K, V]     // it takes more flights until it runs or is full
	opener    context.Context // that of the request that made it, if it may take no other's
	undecided int             // flights

	lastArrival  clock.Instant
	crowdedUntil clock.Instant // requests have lately come close together

	// A few callers in a loop never fill a call, and would each wait a millisecond for
	// a query of a tenth of that. So once two calls in a row have waited in vain at one
	// size, that size counts as full, until more flights than that are under way.
	lastWaitedAt, usualSize int
}

// lane returns where the request's flights gather, or nil if they make calls of their
// own. It counts as an arrival there.
func (q *Request[K, V]) lane(now clock.Instant) *lane[K, V] {
	r := q.runner
	if q.kind == Refresh {
		return &r.refreshes
	}
	if r.config.MaxBatch == 0 || q.parent != nil || q.Apart {
		return nil
	}
	l := &r.misses
	if l.undecided > 0 && now < l.lastArrival.Plus(missLinger) {
		l.crowdedUntil = now.Plus(2 * missLinger)
	}
	l.lastArrival = now
	return l
}

func (q *Request[K, V]) addToLane(l *lane[K, V], f *Flight[K, V], now clock.Instant) {
	r, c := q.runner, l.open
	if l.undecided++; l.undecided > l.usualSize {
		l.usualSize = 0
	}
	if l.opener != nil && !sameContext(l.opener, q.ctx) {
		c.seal()
	}
	if l.open == nil {
		c = r.newCall(q.kind, q.origin, f)
		l.open, c.lane, c.sealed = c, l, make(chan struct{})
		if r.config.MaxBatch == 0 && r.config.LoadContext != nil {
			l.opener = q.ctx // only MaxBatch allows a caller's key to be loaded with another's values
		}
		r.admit(c, now)
	} else if c.add(f); q.origin.readAt.After(c.ctx.readAt) {
		c.ctx.readAt = q.origin.readAt
	}
	if n := c.live(); n == cmp.Or(r.config.MaxBatch, defaultRefreshBatch) || n == l.usualSize {
		c.seal()
	}
}

// sameContext is ==, which would panic for some types.
func sameContext(a, b context.Context) bool { return reflect.ValueOf(a).Comparable() && a == b }

// seal makes c take no more flights. It needs the runner's lock.
func (c *call[K, V]) seal() {
	if c.lane != nil && c.lane.open == c {
		c.lane.open, c.lane.opener = nil, nil
		close(c.sealed)
	}
}

// gather waits a moment for more flights, and reports whether c is still to run.
func (r *Runner[K, V]) gather(c *call[K, V]) bool {
	runtime.Gosched() // callers that are ready to run get to show that it is not alone
	waitedOut := false
	if wait := r.lingerOf(c); wait > 0 {
		select {
		case <-time.After(wait):
			waitedOut = true
		case <-c.sealed:
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := c.lane; waitedOut && l == &r.misses {
		if c.live() == l.lastWaitedAt {
			l.usualSize = l.lastWaitedAt
		}
		l.lastWaitedAt = c.live()
	}
	if c.state == gathering {
		r.beginRunning(c)
	}
	return c.ran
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
