package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// ErrLoaderExited is the result of a loader that ended its goroutine.
var ErrLoaderExited = errors.New("cachefilter: the loader called runtime.Goexit")

// wakeChunk bounds the flights that end in one hold of the runner's lock.
const wakeChunk = 256

// A Panic is the error, and the panic value, that callers get when a loader panics.
type Panic struct {
	value any
	stack []byte
}

func (p *Panic) Error() string {
	return fmt.Sprintf("cachefilter: the loader panicked: %v\n\n%s", p.value, p.stack)
}

// A reply is what a loader returned.
type reply[K comparable, V any] struct {
	values map[K]V // from LoadMany
	value  V       // from a loader of one key
	found  bool
	err    error // for each key that has no value; nil means that it does not exist
}

// run takes a call that has a slot to its end.
func (r *Runner[K, V]) run(c *call[K, V]) {
	if c.lane != nil && !r.gather(c) {
		return
	}
	defer c.ctx.end()

	// User code can panic or exit in the loader, and in the sink.
	deciding, landed, err := false, 0, ErrLoaderExited
	defer func() {
		if value := recover(); value != nil {
			err = r.recovered(value)
		}
		if deciding || r.decideNow(c, r.config.Clock.Now()) {
			r.finish(c, landed, err)
		}
	}()

	answer := r.callLoader(c)
	now := r.config.Clock.Now()
	if answer.err == nil && now >= c.deadline {
		answer.err = context.DeadlineExceeded // it may have left out keys that exist
	}
	if deciding = r.decideNow(c, now); !deciding {
		return
	}
	for _, f := range c.flights {
		if !f.Ended() {
			r.land(f, &answer, c.began, now)
		}
		landed++
	}
	err = answer.err
}

func (r *Runner[K, V]) decideNow(c *call[K, V], now clock.Instant) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.decide(c, now)
}

func (r *Runner[K, V]) recovered(value any) *Panic {
	p := &Panic{value, debug.Stack()}
	cmp.Or(r.config.Logger, slog.Default()).Error("cachefilter: the loader panicked", "panic", value, "stack", string(p.stack))
	return p
}

func (r *Runner[K, V]) callLoader(c *call[K, V]) (a reply[K, V]) {
	config, first := &r.config, c.flights[0]
	switch {
	case first.load != nil:
		a.value, a.err = first.load(&c.ctx)
	case config.LoadMany == nil,
		config.Load != nil && len(c.flights) == 1 && (c.kind == Refresh || c.kind == Single && c.lane == nil):
		a.value, a.err = config.Load(&c.ctx, first.Key)
	default:
		return r.callLoadMany(c)
	}
	if a.found = a.err == nil; !a.found && errors.Is(a.err, ErrNotFound) {
		a.err = nil
	}
	return a
}

func (r *Runner[K, V]) callLoadMany(c *call[K, V]) (a reply[K, V]) {
	keys := make([]K, 0, len(c.flights))
	for _, f := range c.flights {
		if !f.Ended() {
			keys = append(keys, f.Key)
		}
	}
	if len(keys) == 0 { // it timed out before it got this far
		return a
	}
	several := len(keys) > 1
	a.values, a.err = r.config.LoadMany(&c.ctx, keys)
	if errors.Is(a.err, ErrNotFound) {
		if several {
			// It says nothing of the other keys, so it must not pass for their absence.
			a.err = fmt.Errorf("cachefilter: LoadMany must leave out a missing key, not fail with %q", a.err.Error())
		} else {
			a.err = nil
		}
	}
	return a
}

// land gives one flight its part of a reply.
func (r *Runner[K, V]) land(f *Flight[K, V], a *reply[K, V], began, ended clock.Instant) {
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
		f.Err = a.err
		r.config.Sink.Failed(f)
		return
	}
	r.config.Sink.Loaded(f, began, ended)
}

// fail ends a decided call that has no reply.
func (r *Runner[K, V]) fail(c *call[K, V], err error) { r.finish(c, 0, err) }

// finish gives err to the flights of a decided call that have not landed, and
// wakes the callers of all.
func (r *Runner[K, V]) finish(c *call[K, V], landed int, err error) {
	for _, f := range c.flights[landed:] {
		if !f.Ended() {
			f.Value, f.Err = *new(V), err
			r.config.Sink.Failed(f)
		}
	}
	if err != nil {
		r.report(c, err)
	}
	for flights := range slices.Chunk(c.flights, wakeChunk) {
		r.wake(flights)
	}
}

// report makes sure that a call's failure is counted, and seen by someone.
func (r *Runner[K, V]) report(c *call[K, V], err error) {
	if err == ErrClosed { //nolint:errorlint // the runner's own, not a loader's that wraps it
		return
	}
	awaited := r.countFailure(c)
	if p, ok := err.(*Panic); ok { //nolint:errorlint // likewise
		c.starter.panicked.Store(p)
	} else if refresh := c.kind == Refresh; r.config.Logger != nil && (refresh || !awaited) {
		r.config.Logger.Warn("cachefilter: background load failed", "keys", len(c.flights), "refresh", refresh, "error", err)
	}
}

func (r *Runner[K, V]) countFailure(c *call[K, V]) (awaited bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.ran {
		r.stats.Failures++
	}
	return slices.ContainsFunc(c.flights, func(f *Flight[K, V]) bool { return f.waiters > 0 })
}

func (r *Runner[K, V]) wake(flights []*Flight[K, V]) {
	r.mu.Lock()
	defer r.mu.Unlock()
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
