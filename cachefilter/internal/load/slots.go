package load

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"

// This file moves calls from state to state, within MaxLoads. Apart from submit
// and vacate, its methods need the runner's lock.

// submit starts or queues a planned call. After Close it decides the call
// instead, and returns false.
func (r *Runner[K, V]) submit(c *call[K, V]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.parent != nil {
		c.starter.addEdge(c)
	}
	return r.admit(c, r.config.Clock.Now())
}

func (r *Runner[K, V]) admit(c *call[K, V], now clock.Instant) bool {
	switch {
	case r.closed:
		r.decide(c, now)
		return false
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
	return true
}

// enter moves a call to the back of a list, with a new deadline: the loader's
// time does not include the wait for a slot.
func (r *Runner[K, V]) enter(c *call[K, V], s state, l *list[K, V], now clock.Instant) {
	c.leaveList()
	c.state, c.began, c.deadline = s, now, now.Plus(r.config.Timeout)
	l.push(c)
	r.alarm.By(c.deadline)
}

// start gives a goroutine to a call that has a slot.
func (r *Runner[K, V]) start(c *call[K, V], now clock.Instant) {
	r.enter(c, gathering, &r.started, now)
	if c.lane == nil {
		r.beginRunning(c)
	}
	r.loaders++
	r.assign(c)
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

// vacate passes on the slot and the worker of a call whose loader has returned. A
// loader that ignores its timeout keeps its slot until then, so that a hung store
// is not sent ever more queries.
func (r *Runner[K, V]) vacate(c *call[K, V], w worker[K, V]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rest(w)
	if r.loaders--; r.closed {
		if r.loaders == 0 {
			close(r.drained)
		}
		return
	}
	next, free := c.returnSlot()
	if free {
		next = r.nextQueued()
	}
	if next != nil {
		r.start(next, r.config.Clock.Now())
	} else if free {
		r.freeSlots++
	}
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
