package load

import (
	"context"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A Request is one caller's flights. The caller joins and adds them, and then
// calls Submit and Wait, and Recycle when it has read the results. Its methods
// are for that caller's goroutine alone.
type Request[K comparable, V any] struct {
	runner *Runner[K, V]
	ctx    context.Context
	kind   Kind
	parent *call[K, V] // nil unless it is nested

	calls     []*call[K, V]   // of its own, not yet submitted
	forLane   []*Flight[K, V] // to share a call with other requests
	flights   []*Flight[K, V] // all that it waits for
	onlyCall  [1]*call[K, V]
	onlyOne   [1]*Flight[K, V]
	waitedFor []*call[K, V] // by a nested request
	first     Flight[K, V]  // these two save allocations
	firstCall call[K, V]
	added     int
	left      bool // the caller gave up, so its flights may still refer to it

	pending  atomic.Int64  // Wait adds the number of flights, and each subtracts 1 as it ends
	done     chan struct{} // gets a token when a flight brings pending to 0
	panicked atomic.Pointer[Panic]
}

// A Kind says what a request is for.
type Kind uint8

// The kinds.
const (
	Single  Kind = iota
	Bulk         // it prefers LoadMany, even for one key
	Refresh      // nobody waits for it
)

// NewRequest starts a request, whose calls have ctx's values.
func (r *Runner[K, V]) NewRequest(ctx context.Context, kind Kind) *Request[K, V] {
	var q *Request[K, V]
	if kind == Refresh {
		q = new(Request[K, V])
	} else {
		if q, _ = r.requests.Get().(*Request[K, V]); q == nil {
			q = &Request[K, V]{done: make(chan struct{}, 1)}
		}
		if loaders, nested := ctx.Value(r).(*loadContext[K, V]); nested {
			q.parent = r.parentOf(loaders)
		}
	}
	q.runner, q.ctx, q.kind = r, ctx, kind
	q.calls, q.flights = q.onlyCall[:0], q.onlyOne[:0]
	return q
}

// Added returns the number of flights that the request added.
func (q *Request[K, V]) Added() int { return q.added }

// Recycle ends the caller's use of a request that it waited for, and of its
// flights. Most requests share nothing, and can then be used again.
func (q *Request[K, V]) Recycle() {
	if q.left || !q.first.replied {
		return // as after a timeout or Close, a worker may have yet to look at the flight
	}
	if q.added > 1 || q.first.joiners != nil || q.parent != nil || q.firstCall.nesting != nil {
		return // joiners can reach the first call, and so can its parent and its children
	}
	r, done := q.runner, q.done
	*q = Request[K, V]{}
	q.done = done
	r.requests.Put(q)
}

// A Joining is the result of Join.
type Joining uint8

// The results.
const (
	Refused     Joining = iota // it has not joined, and must add a flight of its own
	Joined                     // its loader has yet to be called
	JoinedLater                // its loader may have read the store before this caller came
)

// Join makes the request wait for another's flight. It refuses one whose loader
// began before the given time. The only error is that of a cycle.
func (q *Request[K, V]) Join(f *Flight[K, V], notBefore clock.Instant) (Joining, error) {
	r := q.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	c, joining := f.call, Joined
	if c != nil && c.ran {
		joining = JoinedLater
	}
	switch {
	case f.Ended(), joining == JoinedLater && c.began < notBefore:
		return Refused, nil
	case c != nil && c.kind == Refresh && c.state == queued:
		return Refused, nil // a miss must not wait behind the refreshes
	case q.parent != nil:
		if ok, err := q.waitFor(c, f.Key); !ok {
			return Refused, err
		}
	}
	f.waiters++
	f.joiners = append(f.joiners, q)
	q.flights = append(q.flights, f)
	return joining, nil
}

// Add returns a new flight of the request. load, if set, is its loader.
func (q *Request[K, V]) Add(key K, load func(context.Context) (V, error)) *Flight[K, V] {
	f := &q.first
	if q.added > 0 {
		f = new(Flight[K, V])
	}
	q.added++
	f.Key, f.load, f.owner, f.waiters = key, load, q, 1
	q.flights = append(q.flights, f)

	config := &q.runner.config
	alone := load != nil || config.LoadMany == nil
	if !alone && (q.kind == Refresh || config.MaxBatch > 0 && q.parent == nil) {
		q.forLane = append(q.forLane, f)
		return f
	}
	if n := len(q.calls); n == 0 {
		q.calls = append(q.calls, q.plan(&q.firstCall))
	} else if alone || len(q.calls[n-1].flights) == config.MaxBatch {
		q.calls = append(q.calls, q.plan(new(call[K, V])))
	}
	f.call = q.calls[len(q.calls)-1]
	f.call.flights = append(f.call.flights, f)
	return f
}

// plan makes a zero call one that q starts.
func (q *Request[K, V]) plan(c *call[K, V]) *call[K, V] {
	c.starter, c.kind, c.parent, c.flights = q, q.kind, q.parent, c.only[:0]
	c.ctx = &loadContext[K, V]{values: q.ctx, runner: q.runner, call: c}
	return c
}

// Submit starts or queues the flights that were added. It takes the runner's
// lock once for each call, so that a large request stalls no other.
func (q *Request[K, V]) Submit() {
	r := q.runner
	for _, c := range q.calls {
		r.dispatch(c, r.submit(c))
	}
	for rest := q.forLane; len(rest) > 0; {
		left, c, admitted := r.fillLane(q, rest)
		r.dispatch(c, admitted)
		rest = left
	}
	q.calls, q.forLane = nil, nil
}

// Wait returns when every flight has ended, or else with the context's error.
// It panics if the user's code did in a call that the request started, or for a
// flight that it added.
func (q *Request[K, V]) Wait() (err error) {
	if q.pending.Add(int64(len(q.flights))) > 0 {
		if cancelled := q.ctx.Done(); cancelled == nil {
			<-q.done // a select costs as much again
		} else {
			select {
			case <-q.done:
			case <-cancelled:
				err = q.ctx.Err()
				q.leave()
			}
		}
	}
	if q.parent != nil {
		q.stopWaiting()
	}
	if p := q.panicked.Load(); p != nil {
		panic(p)
	}
	return err
}

func (q *Request[K, V]) flightEnded() {
	if q.pending.Add(-1) == 0 {
		q.done <- struct{}{}
	}
}

// leave takes the caller off its flights. One that has not started, and that
// nobody waits for any more, never will start.
func (q *Request[K, V]) leave() {
	q.left = true
	for _, f := range q.flights {
		if q.runner.abandon(f) {
			q.runner.config.Sink.Failed(f)
		}
	}
}

func (r *Runner[K, V]) abandon(f *Flight[K, V]) (ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := f.call
	f.waiters--
	if f.waiters > 0 || c.state >= running {
		return false
	}
	f.Err = context.Canceled
	f.ended.Store(true)
	c.abandoned++
	if int(c.abandoned) == len(c.flights) {
		r.decide(c, 0)
	}
	return true
}
