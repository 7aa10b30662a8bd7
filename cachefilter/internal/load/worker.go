package load

import "time"

// workerIdle is the longest that a goroutine waits for another call.
const workerIdle = 10 * time.Millisecond

// A worker is a goroutine that runs calls, and the way to send it one. Reuse
// saves growing a new stack for each call, which took a third of a quick load.
type worker[K comparable, V any] chan *call[K, V]

// assign gives a call to a worker. It needs the runner's lock.
func (r *Runner[K, V]) assign(c *call[K, V]) {
	last := len(r.idle) - 1
	if last < 0 {
		go r.work(c)
		return
	}
	r.idle[last] <- c
	r.idle = r.idle[:last]
}

func (r *Runner[K, V]) work(c *call[K, V]) {
	w := make(worker[K, V], 1)
	defer func() {
		if c != nil { // the loader called runtime.Goexit
			r.vacate(c, nil)
		}
	}()
	for ; c != nil; c = <-w {
		r.run(c)
		r.vacate(c, w)
		c = nil // a worker that waits keeps no value alive
	}
}

// rest makes w wait for a call. It needs the runner's lock.
func (r *Runner[K, V]) rest(w worker[K, V]) {
	switch {
	case w == nil:
	case r.closed:
		close(w)
	default:
		r.idle = append(r.idle, w)
		r.dismissal.Within(workerIdle)
	}
}

// dismissIdle ends the workers that have no call.
func (r *Runner[K, V]) dismissIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.idle {
		close(w)
	}
	r.idle = nil
}
