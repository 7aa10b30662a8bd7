package load

// finish gives each flight of a decided call its part of a reply, and wakes its callers.
// It returns the result of Config.Pace.
func (r *Runner[K, V]) finish(c *call[K, V], flights []*Flight[K, V], a *reply[K, V]) (caughtUp <-chan struct{}) {
	defer func() {
		for _, f := range flights {
			if !f.ended.Load() { // the user's code called runtime.Goexit
				f.fail(ErrLoaderExited)
			}
			close(f.done)
		}
	}()
	r.logUnseenFailure(c, flights, a)
	values, cost, lost := 0, int64(0), false
	for _, f := range flights {
		value, found := a.valueOf(f.Key)
		if !found && a.err != nil {
			f.panicked, f.sharedErr = a.panicked, c.sharedErr
			f.fail(a.err)
			continue
		}
		if f.value = value; found {
			values++
		} else {
			f.err = ErrNotFound
		}
		stored := r.store(c, f, found, a)
		if cost += stored; !found || stored > 0 {
			f.ended.Store(true)
		} else if !r.endIfAwaited(f) || f.err != nil {
			f.lost, lost = true, true
		}
	}
	if lost {
		_, discarded := discard(flights, a, func(f *Flight[K, V]) bool { return f.lost })
		cost += discarded
	}
	return r.config.Pace(values, cost)
}

// discard passes on, and counts, the values of a reply whose flights are all lost. A key
// has several flights in one call if it was written while the call was forming.
func discard[K comparable, V any](flights []*Flight[K, V], a *reply[K, V], lost func(*Flight[K, V]) bool) (n int, cost int64) {
	taken := make(map[K]bool)
	for _, f := range flights {
		taken[f.Key] = taken[f.Key] || !lost(f)
	}
	for _, f := range flights {
		if value, found := a.valueOf(f.Key); found && !taken[f.Key] {
			taken[f.Key] = true
			n, cost = n+1, cost+f.sink.Discard(value)
		}
	}
	return n, cost
}

// store gives f's result to its sink, and fails f if that panics.
func (r *Runner[K, V]) store(c *call[K, V], f *Flight[K, V], found bool, a *reply[K, V]) (cost int64) {
	defer func() {
		if value := recover(); value != nil {
			f.panicked = true
			f.fail(r.recovered(value))
		}
	}()
	return f.sink.Store(f.value, found, c.began, a.at)
}

// endIfAwaited ends f, and reports whether a caller will take its result. None can
// join it or leave without that afterwards.
func (r *Runner[K, V]) endIfAwaited(f *Flight[K, V]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	f.ended.Store(true)
	return f.waiters > 0
}

func (r *Runner[K, V]) logUnseenFailure(c *call[K, V], flights []*Flight[K, V], a *reply[K, V]) {
	unseen := a.err != nil && (c.kind == Refresh || !c.awaited)
	if unseen && a.err != ErrClosed && !a.panicked && r.config.Logger != nil { //nolint:errorlint // Close's own, not a loader's
		r.config.Logger.Warn("cachefilter: background load failed", "keys", len(flights), "refresh", c.kind == Refresh, "error", a.err)
	}
}
