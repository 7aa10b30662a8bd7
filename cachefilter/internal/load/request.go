package load

import (
	"context"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// A Request is one caller's flights. The caller joins each, also those that it
// prepared itself, and then waits. It is for that caller's goroutine alone.
type Request[K comparable, V any] struct {
	// Apart keeps the request's keys out of any call that has another caller's.
	Apart bool

	runner  *Runner[K, V]
	ctx     context.Context
	kind    Kind
	origin  origin
	parent  *call[K, V] // nil unless it is nested
	results []Result[K, V]
}

// A Kind says what a request is for.
type Kind uint8

// The kinds.
const (
	Single  Kind = iota
	Bulk         // it prefers LoadMany, even for one key
	Refresh      // nobody waits for it
)

// A Result is what a request got from one flight.
type Result[K comparable, V any] struct {
	Value V
	Err   error // ErrNotFound, unwrapped, for an absence

	Own        bool // the request prepared the flight
	Late       bool // the loader may have read the store before this caller came
	Collateral bool // the call failed, perhaps because of another caller's key

	flight *Flight[K, V] // nil once the caller has left it
}

// NewRequest starts a request for a caller with this context.
func (r *Runner[K, V]) NewRequest(ctx context.Context, kind Kind) Request[K, V] {
	q := Request[K, V]{runner: r, ctx: ctx, kind: kind, origin: origin{values: context.Background()}}
	if r.config.LoadContext != nil {
		if values := r.config.LoadContext(ctx); values != nil {
			q.origin.values = values
		}
	}
	if kind == Refresh {
		var nested bool
		if q.origin.readAt, nested = ReadTime(ctx); !nested {
			q.origin.readAt = time.Now()
		}
	} else if q.origin.outer, _ = ctx.Value(outerKey{}).(context.Context); q.origin.outer != nil {
		q.parent, _ = q.origin.outer.Value(r).(*call[K, V])
	}
	return q
}

// Prepare makes f, which is new, a flight of key. load, if set, is its loader.
func (q *Request[K, V]) Prepare(f *Flight[K, V], key K, load func(context.Context) (V, error), sink Sink[V]) {
	f.Key, f.load, f.sink, f.refresh, f.done = key, load, sink, q.kind == Refresh, make(chan struct{})
	f.Alone = load != nil || q.runner.config.LoadMany == nil
	if q.parent == nil && !f.refresh {
		f.waiters = 1
	}
}

// A Joining is the result of Join.
type Joining uint8

// The results. After the last two, the request needs a flight of its own.
const (
	Joined Joining = iota
	Refused
	Entangled // the flight's batch waits for this request; a flight that is Alone may not
)

// Join makes the request wait for a flight, its own or another's. It refuses one
// whose loader began before the given time. The only error is that of a cycle.
func (q *Request[K, V]) Join(f *Flight[K, V], own bool, notBefore clock.Instant) (Joining, error) {
	if own && q.parent == nil { // Prepare has counted it, so it cannot be abandoned
		q.results = append(q.results, Result[K, V]{Own: true, flight: f})
		return Joined, nil
	}
	r := q.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	late := f.hasRun() && !own
	switch {
	case f.ended.Load(), late && f.call.began < notBefore:
		return Refused, nil
	case f.refresh && !f.hasRun(): // a miss must not wait behind the refreshes
		return Refused, nil
	case q.Apart && !own && !f.Alone:
		return Refused, nil
	case q.parent != nil:
		if joining, err := q.parent.waitFor(f); joining != Joined {
			return joining, err
		}
	}
	f.waiters++
	q.results = append(q.results, Result[K, V]{Own: own, Late: late, flight: f})
	return Joined, nil
}

// Refresh starts or queues the one flight of a refresh.
func (q *Request[K, V]) Refresh(f *Flight[K, V]) {
	q.results = append(q.results, Result[K, V]{Own: true, flight: f})
	q.submit()
}

// Wait starts or queues the request's own flights, and returns the results in the
// order of joining. Those that have not come when the caller's context ends have its
// error. It panics if the user's code did for one of the request's own flights.
func (q *Request[K, V]) Wait() []Result[K, V] {
	if len(q.results) == 0 {
		return nil
	}
	q.submit()
	if !q.await() || q.parent != nil {
		for _, f := range q.leave() {
			f.sink.Fail()
		}
	}
	var ours map[*call[K, V]]int
	for i := range q.results {
		res := &q.results[i]
		f := res.flight
		if f == nil {
			res.Err = q.ctx.Err()
			continue
		}
		res.Value, res.Err = f.value, f.err
		if f.sharedErr {
			if ours == nil {
				ours = q.keysByCall()
			}
			res.Collateral = ours[f.call] < f.call.size
		}
		if f.panicked && res.Own && !res.Collateral {
			panic(f.err)
		}
	}
	return q.results
}

// await reports whether every flight ended before the caller's context did.
func (q *Request[K, V]) await() bool {
	cancelled := q.ctx.Done()
	for _, res := range q.results {
		if cancelled == nil {
			<-res.flight.done // a select costs as much again
			continue
		}
		select {
		case <-res.flight.done:
		case <-cancelled:
			return false
		}
	}
	return true
}

// leave takes the caller off the flights that have not ended, and returns those that
// now never will run.
func (q *Request[K, V]) leave() (abandoned []*Flight[K, V]) {
	r := q.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range q.results {
		f := q.results[i].flight
		if q.parent != nil {
			q.parent.stopWaitingFor(f)
		}
		if !f.ended.Load() {
			q.results[i].flight = nil
			if f.waiters--; !f.refresh && r.abandon(f) {
				abandoned = append(abandoned, f)
			}
		}
	}
	return abandoned
}

// keysByCall counts the request's ended flights in each call, a repeated key once.
func (q *Request[K, V]) keysByCall() map[*call[K, V]]int {
	counts, seen := make(map[*call[K, V]]int), make(map[*Flight[K, V]]bool)
	for _, res := range q.results {
		if f := res.flight; f != nil && !seen[f] {
			seen[f] = true
			counts[f.call]++
		}
	}
	return counts
}
