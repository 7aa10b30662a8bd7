package load

import "slices"

// This file ends the flights of a decided call.

// wakeChunk bounds how many other flights a caller waits for once its own has landed.
const wakeChunk = 256

// fail ends a decided call that has no reply.
func (r *Runner[K, V]) fail(c *call[K, V], err error) {
	r.finish(c, c.flights, &reply[K, V]{err: err})
}

// finish gives each flight its part of a reply, and wakes its callers. From then
// on the flight, the call and its starter may be recycled.
func (r *Runner[K, V]) finish(c *call[K, V], flights []*Flight[K, V], a *reply[K, V]) {
	defer func() {
		if len(flights) > 0 { // the sink called runtime.Goexit
			r.finish(c, flights, &reply[K, V]{err: ErrLoaderExited})
		}
	}()
	for len(flights) > 0 {
		chunk := flights[:min(len(flights), wakeChunk)]
		for _, f := range chunk {
			if !f.Ended() {
				r.land(c, f, a)
			}
		}
		wake(chunk)
		flights = flights[len(chunk):]
	}
}

func (r *Runner[K, V]) land(c *call[K, V], f *Flight[K, V], a *reply[K, V]) {
	f.replied = a.fromLoader
	value, found := a.value, a.found
	if a.values != nil {
		value, found = a.values[f.Key]
	}
	switch {
	case found:
		f.Value = value
	case a.err == nil:
		f.Err = ErrNotFound
	default:
		r.failFlight(f, a.err)
		return
	}
	defer func() {
		if value := recover(); value != nil {
			p := r.recovered(value)
			f.owner.panicked.Store(p)
			r.failFlight(f, p)
		}
	}()
	r.config.Sink.Loaded(f, c.began, a.at)
}

func (r *Runner[K, V]) failFlight(f *Flight[K, V], err error) {
	f.Value, f.Err = *new(V), err
	r.config.Sink.Failed(f)
}

// report makes sure that a call's failure is seen by someone.
func (r *Runner[K, V]) report(c *call[K, V], a *reply[K, V]) {
	switch refresh := c.kind == Refresh; {
	case a.err == nil:
	case a.panicked != nil:
		c.starter.panicked.Store(a.panicked)
	case r.config.Logger != nil && (refresh || !r.awaited(c)):
		r.config.Logger.Warn("cachefilter: background load failed", "keys", len(c.flights), "refresh", refresh, "error", a.err)
	}
}

func (r *Runner[K, V]) awaited(c *call[K, V]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(c.flights, func(f *Flight[K, V]) bool { return f.waiters > 0 })
}

// wake needs no lock, since nobody can join a flight that the sink has taken.
func wake[K comparable, V any](flights []*Flight[K, V]) {
	for _, f := range flights {
		if f.ended.Swap(true) {
			continue
		}
		for _, q := range f.joiners {
			q.flightEnded()
		}
		f.owner.flightEnded() // last, since it may recycle f at once
	}
}
