package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"runtime/debug"
	"runtime/pprof"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// ErrLoaderExited is the result of a loader that ended its goroutine.
var ErrLoaderExited = errors.New("cachefilter: the loader called runtime.Goexit")

// A Panic is the error, and the panic value, that callers get when a loader panics.
type Panic struct {
	value any
	stack []byte
}

func (p *Panic) Error() string {
	return fmt.Sprintf("cachefilter: the loader panicked: %v\n\n%s", p.value, p.stack)
}

// Unwrap returns the value of the panic if it is an error, unless that would pass
// for an absence.
func (p *Panic) Unwrap() error {
	if err, ok := p.value.(error); ok && !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (r *Runner[K, V]) recovered(value any) *Panic {
	p := &Panic{value, debug.Stack()}
	cmp.Or(r.config.Logger, slog.Default()).Error("cachefilter: the loader panicked", "panic", value, "stack", string(p.stack))
	return p
}

// A reply is what a loader returned, or the error that takes its place.
type reply[K comparable, V any] struct {
	values map[K]V // from LoadMany
	value  V       // from a loader of one key
	found  bool

	err      error // for each key that has no value; nil means that it does not exist
	panicked bool
	at       clock.Instant
}

func (a *reply[K, V]) valueOf(key K) (V, bool) {
	if a.values == nil {
		return a.value, a.found
	}
	value, found := a.values[key]
	return value, found
}

// run takes a call that has a slot to its end.
func (r *Runner[K, V]) run(c *call[K, V]) {
	defer r.release(c)
	pprof.SetGoroutineLabels(c.ctx.values) // a worker starts with those of whoever made it
	if c.lane != nil && !r.gather(c) {
		return
	}
	a := reply[K, V]{err: ErrLoaderExited} // unless it returns or panics
	defer r.conclude(c, &a)
	defer func() {
		if value := recover(); value != nil {
			a.err, a.panicked = r.recovered(value), true
		}
	}()
	config, first := &r.config, c.flights[0]
	switch {
	case first.load != nil:
		a.setOne(first.load(&c.ctx))
	case config.LoadMany == nil,
		config.Load != nil && c.size == 1 && (c.kind == Refresh || c.kind == Single && c.lane == nil):
		a.setOne(config.Load(&c.ctx, first.Key))
	default:
		a.values, a.err = r.callLoadMany(c)
	}
}

func (a *reply[K, V]) setOne(value V, err error) {
	if a.value, a.found, a.err = value, err == nil, err; err != nil && errors.Is(err, ErrNotFound) {
		a.err = nil
	}
}

func (r *Runner[K, V]) callLoadMany(c *call[K, V]) (map[K]V, error) {
	keys := make([]K, c.size)
	for i, f := range c.flights {
		keys[i] = f.Key
	}
	values, err := r.config.LoadMany(&c.ctx, keys)
	switch {
	case !errors.Is(err, ErrNotFound):
		return values, err
	case c.size > 1:
		// It says nothing of the other keys, so it must not pass for their absence.
		return values, fmt.Errorf("cachefilter: LoadMany must leave out a missing key, not fail with %q", err.Error())
	}
	return values, nil
}

// conclude ends a call's flights with its loader's reply, unless a timeout or Close
// has ended them first.
func (r *Runner[K, V]) conclude(c *call[K, V], a *reply[K, V]) {
	if a.at = r.config.Clock.Now(); a.err == nil && a.at >= c.deadline {
		a.err = context.DeadlineExceeded // it may have left out keys that exist
	}
	c.ctx.end()
	var caughtUp <-chan struct{}
	if flights, inTime := r.takeReply(c, a); inTime {
		caughtUp = r.finish(c, flights, a)
	} else {
		caughtUp = r.config.Pace(discard(c.flights, a, func(*Flight[K, V]) bool { return true }))
	}
	if caughtUp != nil {
		<-caughtUp
	}
}

// takeReply reports whether the reply decides the call, and which flights it ends.
func (r *Runner[K, V]) takeReply(c *call[K, V], a *reply[K, V]) (flights []*Flight[K, V], inTime bool) {
	r.mu.Lock()
	defer r.unlockAndDispatch()
	if a.at < c.deadline {
		r.lastReply = a.at
	}
	if !r.decide(c, a.at) {
		return nil, false
	}
	if a.err == nil {
		return c.flights, true
	}
	r.stats.Failures++
	// One key may have failed the query for all. That is not so if the loader ran out of
	// time, or answered some of one request's keys.
	c.sharedErr = c.size > 1 && a.at < c.deadline && (c.lane != nil || len(a.values) == 0)
	if c.sharedErr && c.kind == Refresh {
		return r.retryInHalves(c, a), true
	}
	return c.flights, true
}

// retryInHalves looks for the key that failed a refresh, since no caller will try the
// others again. It gives up after enough splits to find two such keys, so that an outage
// costs few calls. It returns the flights that it leaves, and needs the runner's lock.
func (r *Runner[K, V]) retryInHalves(c *call[K, V], a *reply[K, V]) (left []*Flight[K, V]) {
	if c.splitsLeft == nil {
		c.splitsLeft = new(int)
		*c.splitsLeft = 2 * bits.Len(uint(c.size))
	}
	if *c.splitsLeft--; *c.splitsLeft < 0 {
		return c.flights
	}
	var again []*Flight[K, V]
	for _, f := range c.flights {
		if _, found := a.valueOf(f.Key); found || f.waiters > 0 || f.withdrawn {
			left = append(left, f)
		} else {
			again = append(again, f)
		}
	}
	for half := range slices.Chunk(again, max((len(again)+1)/2, 1)) {
		next := r.newCall(Refresh, c.ctx.origin, half[0])
		for _, f := range half[1:] {
			next.add(f)
		}
		next.splitsLeft = c.splitsLeft
		r.admit(next, a.at)
	}
	return left
}
