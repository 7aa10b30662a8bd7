package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/spin"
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
	a := reply[K, V]{err: ErrLoaderExited, fromLoader: true} // unless it returns or panics
	defer r.conclude(c, &a)
	defer func() {
		if value := recover(); value != nil {
			a.panicked = r.recovered(value)
			a.err = a.panicked
		}
	}()
	if c.lane == nil || r.gather(c) {
		r.callLoader(c, &a)
	}
}

func (r *Runner[K, V]) conclude(c *call[K, V], a *reply[K, V]) {
	if a.at = r.config.Clock.Now(); a.err == nil && a.at >= c.ctx.deadline {
		a.err = context.DeadlineExceeded // it may have left out keys that exist
	}
	c.ctx.end()
	decides, chain := r.takeReply(c, a)
	defer r.vacate(chain)
	if decides {
		r.report(c, a)
		r.finish(c, c.flights, a)
	}
}

// takeReply reports whether the reply decides the call. It also returns what
// vacate needs, since by then c may be recycled.
func (r *Runner[K, V]) takeReply(c *call[K, V], a *reply[K, V]) (decides bool, chain *nesting[K, V]) {
	spin.Lock(&r.mu)
	defer r.mu.Unlock()
	if c.ran && a.at < c.ctx.deadline {
		r.lastReply = a.at
	}
	if decides = r.decide(c, a.at); decides && a.err != nil {
		r.stats.Failures++
	}
	c.ctx.call = nil
	return decides, c.nesting
}

func (r *Runner[K, V]) recovered(value any) *Panic {
	p := &Panic{value, debug.Stack()}
	cmp.Or(r.config.Logger, slog.Default()).Error("cachefilter: the loader panicked", "panic", value, "stack", string(p.stack))
	return p
}

func (r *Runner[K, V]) callLoader(c *call[K, V], a *reply[K, V]) {
	config, first := &r.config, c.flights[0]
	switch {
	case first.load != nil:
		a.setOne(first.load(c.ctx))
	case config.LoadMany == nil,
		config.Load != nil && len(c.flights) == 1 && (c.kind == Refresh || c.kind == Single && c.lane == nil):
		a.setOne(config.Load(c.ctx, first.Key))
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
	keys := make([]K, 0, len(c.flights))
	for _, f := range c.flights {
		if !f.Ended() {
			keys = append(keys, f.Key)
		}
	}
	if len(keys) == 0 { // it timed out before it got this far
		return nil, context.DeadlineExceeded
	}
	several := len(keys) > 1
	values, err := r.config.LoadMany(c.ctx, keys)
	switch {
	case !errors.Is(err, ErrNotFound):
		return values, err
	case several:
		// It says nothing of the other keys, so it must not pass for their absence.
		return values, fmt.Errorf("cachefilter: LoadMany must leave out a missing key, not fail with %q", err.Error())
	}
	return values, nil
}
