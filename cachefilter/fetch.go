package cachefilter

import (
	"context"
	"errors"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
)

// A want is one caller's need of one key that missed.
type want[K comparable, V any] struct {
	hash        uint64
	key         K
	audit       bool // load it although the guard may rule it out
	unconfirmed bool // it seems absent, but may have just been inserted

	flight  *load.Flight[K, V]
	joining load.Joining // Refused if the flight is its own

	answered bool
	value    V
	err      error
}

func (w *want[K, V]) answer(value V, err error) { w.answered, w.value, w.err = true, value, err }
func (w *want[K, V]) fail(err error)            { w.answered, w.err = true, err }

// failed reports whether the answer is neither a value nor an absence.
func (w *want[K, V]) failed() bool {
	return w.err != nil && w.err != ErrNotFound //nolint:errorlint // an absence is never wrapped
}

// fetch answers every want.
//
// It waits here and not in a helper: after a switch of goroutines the processor
// mispredicts each return, which costs about as much as a miss.
func (c *Cache[K, V]) fetch(by *caller[V], kind load.Kind, wants []want[K, V]) {
	if c.exact() {
		defer c.confirm(by.ctx, wants)()
	}
	// In a second round, whatever is loading began after this call did.
	for again, distrust := true, c.exact(); again; distrust = false {
		q, err := c.request(by, kind, wants)
		if q != nil {
			err = q.Wait()
			c.notifier.helpAside(by.ctx, q.Added())
		}
		again = collect(wants, err, distrust)
		if q != nil {
			q.Recycle()
		}
	}
	if c.config.StaleIfError > 0 {
		c.serveStale(by.ctx, wants)
	}
}

// request joins or starts a load for each want that has no answer. It returns nil
// if there is none, or with the reason why it must not.
func (c *Cache[K, V]) request(by *caller[V], kind load.Kind, wants []want[K, V]) (q *load.Request[K, V], err error) {
	if c.closed.Load() {
		return nil, ErrClosed
	}
	if err := by.ctx.Err(); err != nil {
		return nil, err
	}
	for i := range wants {
		if w := &wants[i]; !w.answered {
			if q == nil {
				q = c.loads.NewRequest(by.ctx, kind)
			}
			c.claim(q, w, by.load)
		}
	}
	if q != nil {
		q.Submit()
	}
	return q, nil
}

// collect answers each want with its flight's result, or else with err.
//
// A load that was already running may have missed a row that was committed
// before this call. With distrust, its "not found" is no answer, and collect
// reports that it left such wants.
func collect[K comparable, V any](wants []want[K, V], err error, distrust bool) (again bool) {
	for i := range wants {
		w := &wants[i]
		if w.answered {
			continue
		}
		switch f := w.flight; {
		case f == nil || !f.Ended() || err != nil && errors.Is(f.Err, context.Canceled):
			w.fail(err)
		case distrust && w.joining == load.JoinedLater && errors.Is(f.Err, ErrNotFound):
			w.flight, again = nil, true
		default:
			w.answer(f.Value, f.Err)
		}
	}
	return again
}

// claim gives a want the answer that has arrived since its lookup, or else a
// flight to wait for.
func (c *Cache[K, V]) claim(q *load.Request[K, V], w *want[K, V], loader func(context.Context) (V, error)) {
	c.store.Expect(w.hash)
	key := w.key
	c.store.Claim(w.hash, key, func(current *load.Flight[K, V]) *load.Flight[K, V] {
		if c.store.MayContain(w.hash) {
			if e, _ := c.peek(w.hash, key); e != nil {
				w.answer(e.Value, nil)
				return nil
			}
		}
		if !c.exact() && c.remembersAbsent(w.hash, key) {
			w.fail(ErrNotFound)
			return nil
		}
		if current != nil {
			var err error
			if w.joining, err = q.Join(current, c.oldestJoinable()); err != nil {
				w.fail(err)
				return nil
			} else if w.joining != load.Refused {
				w.flight = current
				return nil
			}
		}
		w.flight = q.Add(c.store.CopyKey(key), loader)
		w.flight.Hash, w.flight.TTL = w.hash, c.config.TTL
		return w.flight
	})
	if w.audit && w.flight != nil && w.joining == load.Refused {
		w.flight.Audit = c.guard.Audit(key)
	}
}

// oldestJoinable returns when a load must have begun for a caller to share it.
// An older one may have missed a change of which a silent feed has not told.
func (c *Cache[K, V]) oldestJoinable() clock.Instant {
	if c.fed {
		if limit := c.clock.Now() - clock.Instant(c.config.MaxLag); c.currentAsOf() <= limit {
			return limit + 1
		}
	}
	return 0
}

// serveStale answers the wants that failed with values that StaleIfError allows.
// Any write would have removed such a value, so one that is still stored was
// neither deleted nor replaced.
func (c *Cache[K, V]) serveStale(ctx context.Context, wants []want[K, V]) {
	if c.closed.Load() || errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	for i := range wants {
		if w := &wants[i]; w.failed() {
			if e, _ := c.peekStale(w.hash, w.key, c.config.StaleIfError); e != nil {
				e.Touch()
				c.staleAnswers.Add(1)
				w.answer(e.Value, nil)
			}
		}
	}
}
