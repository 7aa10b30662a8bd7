package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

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

// A reply is what a loader returned.
type reply[K comparable, V any] struct {
	values map[K]V // from LoadMany
	value  V       // from a loader of one key
	found  bool
	err    error // for each key that has no value; nil means that it does not exist

	fromLoader bool // not a timeout or Close in its place
	panicked   *Panic
	at         clock.Instant
}

// run takes a call that has a slot to its end.
func (r *Runner[K, V]) run(c *call[K, V]) {
	if c.lane != nil && !r.gather(c) {
		return
	}
	defer c.ctx.end()

	a := reply[K, V]{err: ErrLoaderExited} // unless it returns or panics
	defer func() {
		if value := recover(); value != nil {
			a.panicked = r.recovered(value)
			a.err = a.panicked
		}
		a.fromLoader, a.at = true, r.config.Clock.Now()
		if a.err == nil && a.at >= c.deadline {
			a.err = context.DeadlineExceeded // it may have left out keys that exist
		}
		if r.decideByReply(c, a.at) {
			r.report(c, &a)
			r.finish(c, c.flights, &a)
		}
	}()
	a = r.callLoader(c)
}

func (r *Runner[K, V]) decideByReply(c *call[K, V], now clock.Instant) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now < c.deadline {
		r.lastReply = now
	}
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
