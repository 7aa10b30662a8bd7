package load

import (
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// This file moves calls from state to state, within MaxLoads. Apart from submit and
// release, its methods need the runner's lock.

// submit puts the request's flights into calls, and starts or queues those.
func (q *Request[K, V]) submit() {
	r, now := q.runner, q.runner.config.Clock.Now()
	r.mu.Lock()
	defer r.unlockAndDispatch()
	lane := q.lane(now)
	var batch *call[K, V]
	for _, res := range q.results {
		switch f := res.flight; {
		// A nested request also submits the flights that it joined, if their owners
		// have yet to. Only a call can borrow its slot.
		case f.call != nil || f.ended.Load() || !res.Own && q.parent == nil:
		case f.Alone:
			r.admit(r.newCall(q.kind, q.origin, f), now)
		case lane != nil:
			q.addToLane(lane, f, now)
		case batch == nil || len(batch.flights) == r.config.MaxBatch:
			r.admit(batch, now)
			batch = r.newCall(q.kind, q.origin, f)
		default:
			batch.add(f)
		}
	}
	r.admit(batch, now)
	if q.parent != nil {
		r.offerSlot(q.parent, q.results, now)
	}
}

func (r *Runner[K, V]) newCall(kind Kind, from origin, f *Flight[K, V]) *call[K, V] {
	c := &call[K, V]{kind: kind}
	c.ctx.origin, c.ctx.runner, c.ctx.call = from, r, c
	c.flights = f.room[:0]
	c.add(f)
	return c
}

// admit starts or queues a new call, unless it is nil.
func (r *Runner[K, V]) admit(c *call[K, V], now clock.Instant) {
	switch {
	case c == nil:
	case r.freeSlots > 0 && !r.closed:
		r.freeSlots--
		r.start(c, now)
	case c.kind == Refresh:
		r.stats.Queued++
		r.enter(c, &r.queuedRefreshes, now)
	default:
		r.stats.Queued++
		r.enter(c, &r.queuedMisses, now)
	}
}

// unlockAndDispatch leaves what may wake a thread until the lock is free: it gives
// each call that was started a worker, and after Close it fails every call.
func (r *Runner[K, V]) unlockAndDispatch() {
	c, closed := r.ready, r.closed
	r.ready = nil
	r.mu.Unlock()
	for next := c; next != nil; c = next {
		next, c.nextReady = c.nextReady, nil
		r.workers.assign(c)
	}
	if closed {
		r.failOverdue(clock.Never, ErrClosed)
	}
}

// enter puts a call at the back of a list, with a new deadline: the loader's
// time does not include the wait for a slot.
func (r *Runner[K, V]) enter(c *call[K, V], l *callList[K, V], now clock.Instant) {
	r.latest = max(r.latest, now) // callers read the clock before they have the lock
	c.began, c.deadline = now, r.latest.Plus(r.config.Timeout)
	l.push(c)
	r.alarm.By(c.deadline)
}

// unlist takes a call out of its list, if it is in one.
func (r *Runner[K, V]) unlist(c *call[K, V]) {
	if c.list == nil {
		return
	}
	if c.state == queued {
		r.stats.Queued--
	}
	c.list.remove(c)
}

// start takes a call that has got a slot.
func (r *Runner[K, V]) start(c *call[K, V], now clock.Instant) {
	r.unlist(c)
	r.enter(c, &r.started, now)
	if c.state = gathering; c.lane == nil {
		r.beginRunning(c)
	}
	c.nextReady, r.ready = r.ready, c
}

func (r *Runner[K, V]) beginRunning(c *call[K, V]) {
	c.seal()
	c.dropAbandoned()
	c.state, c.ran, c.size = running, true, len(c.flights)
	r.stats.Loads++
	if c.kind == Refresh {
		r.stats.Refreshes += uint64(c.size)
	}
}

// decide reports whether the caller is the one to end c's flights.
func (r *Runner[K, V]) decide(c *call[K, V], now clock.Instant) bool {
	if c.state == decided {
		return false
	}
	if c.ran {
		r.stats.Time += now.Sub(c.began)
	}
	if c.lane != nil {
		c.lane.undecided -= c.live()
	}
	c.seal()
	c.dropAbandoned()
	r.unlist(c)
	c.state, c.awaited = decided, slices.ContainsFunc(c.flights, func(f *Flight[K, V]) bool { return f.waiters > 0 })
	return true
}

// release passes on the slot of a call whose loader has returned and whose results
// are stored. A loader that ignores its timeout keeps its slot until then, so that
// a hung store is not sent ever more queries.
func (r *Runner[K, V]) release(c *call[K, V]) {
	r.mu.Lock()
	defer r.unlockAndDispatch()
	c.flights = nil // the loader may keep its context, and so c
	if r.closed || r.returnBorrowedSlot(c) {
		return
	}
	if next := r.nextQueued(); next != nil {
		r.start(next, r.config.Clock.Now())
	} else {
		r.freeSlots++
	}
}

// nextQueued lets misses and refreshes take turns, so that neither starves.
func (r *Runner[K, V]) nextQueued() *call[K, V] {
	miss, refresh := r.queuedMisses.oldest, r.queuedRefreshes.oldest
	if miss == nil || refresh != nil && r.refreshNext {
		r.refreshNext = false
		return refresh
	}
	r.refreshNext = true
	return miss
}
