package load

import (
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/spin"
)

// This file moves calls from state to state, within MaxLoads. Apart from submit,
// dispatch, vacate and passSlot, its methods need the runner's lock.

// submit admits a planned call, and returns its state.
func (r *Runner[K, V]) submit(c *call[K, V]) state {
	now := r.config.Clock.Now()
	spin.Lock(&r.mu)
	defer r.mu.Unlock()
	if c.parent != nil {
		c.starter.addEdge(c)
	}
	return r.admit(c, now)
}

// admit starts or queues a call, or after Close decides it. It returns the state
// for dispatch.
func (r *Runner[K, V]) admit(c *call[K, V], now clock.Instant) state {
	switch {
	case r.closed:
		r.decide(c, now)
	case c.borrowedEarly:
		r.start(c, now)
	case r.freeSlots > 0:
		r.freeSlots--
		r.start(c, now)
	case c.borrowSlot():
		r.start(c, now)
	case c.kind == Refresh:
		r.enter(c, queued, &r.queuedReload, now)
	default:
		r.enter(c, queued, &r.queuedMisses, now)
	}
	return c.state
}

// dispatch does the part of admit that must not hold up other callers, since it
// may wake a thread.
func (r *Runner[K, V]) dispatch(c *call[K, V], admitted state) {
	switch admitted {
	case gathering, running:
		r.workers.assign(c)
	case decided:
		r.fail(c, ErrClosed)
	case planned, queued:
	}
}

// enter moves a call to the back of a list, with a new deadline: the loader's
// time does not include the wait for a slot.
func (r *Runner[K, V]) enter(c *call[K, V], s state, l *list[K, V], now clock.Instant) {
	c.leaveList()
	if l.back != nil {
		now = max(now, l.back.began) // submit reads the clock before it has the lock
	}
	c.state, c.began, c.ctx.deadline = s, now, now.Plus(r.config.Timeout)
	l.push(c)
	r.alarm.By(c.ctx.deadline)
}

// start takes a call that has got a slot. It then needs a worker.
func (r *Runner[K, V]) start(c *call[K, V], now clock.Instant) {
	r.enter(c, gathering, &r.started, now)
	if c.lane == nil {
		r.beginRunning(c)
	}
}

func (r *Runner[K, V]) beginRunning(c *call[K, V]) {
	c.seal()
	c.state, c.ran = running, true
	r.stats.Loads++
	if c.kind == Refresh {
		r.stats.Refreshes += uint64(len(c.flights))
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
		c.lane.undecided -= len(c.flights)
	}
	c.seal()
	c.leaveList()
	c.state = decided
	return true
}

// vacate passes on the slot of a call whose loader has returned and whose results
// have landed. A loader that ignores its timeout keeps its slot until then, so that
// a hung store is not sent ever more queries.
func (r *Runner[K, V]) vacate(chain *nesting[K, V]) {
	if next := r.passSlot(chain); next != nil {
		r.workers.assign(next)
	}
}

func (r *Runner[K, V]) passSlot(chain *nesting[K, V]) *call[K, V] {
	spin.Lock(&r.mu)
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	next, free := chain.returnSlot()
	if free {
		next = r.nextQueued()
	}
	if next != nil {
		r.start(next, r.config.Clock.Now())
	} else if free {
		r.freeSlots++
	}
	return next
}

// nextQueued lets misses and refreshes take turns, so that neither starves.
func (r *Runner[K, V]) nextQueued() *call[K, V] {
	miss, reload := r.queuedMisses.front, r.queuedReload.front
	if miss == nil || reload != nil && r.reloadNext {
		r.reloadNext = false
		return reload
	}
	r.reloadNext = true
	return miss
}
