package cachefilter

import (
	"context"
	"errors"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
)

// A miss is one caller's need of one key that is not cached.
type miss[K comparable, V any] struct {
	hash        uint64
	key         K
	audit       bool // load it although the guard may rule it out
	unconfirmed bool // it seems absent, but may have just been inserted

	answered bool
	outcome  Outcome
	value    V
	err      error
}

func (m *miss[K, V]) answer(outcome Outcome, value V, err error) {
	m.answered, m.outcome, m.value, m.err = true, outcome, value, err
}

func (m *miss[K, V]) fail(outcome Outcome, err error) { m.answer(outcome, *new(V), err) }

// failed reports whether the answer is neither a value nor an absence.
func (m *miss[K, V]) failed() bool {
	return m.err != nil && m.err != ErrNotFound //nolint:errorlint // an absence is never wrapped
}

// fetch answers every miss: it confirms absences, loads the rest, and falls back on
// stale values.
func (c *Cache[K, V]) fetch(by *caller[V], kind load.Kind, misses []miss[K, V]) {
	if c.exact() {
		defer c.confirm(by.ctx, misses)()
	}
	// In a later round, whatever is loading began after this call did.
	for again, distrust, apart := true, c.exact(), false; again; distrust = false {
		results := c.loadMisses(by, kind, apart, misses)
		again = false
		for i := range misses {
			m := &misses[i]
			if m.answered {
				continue
			}
			r := &results[0]
			if results = results[1:]; r.Own {
				m.outcome = Loaded
			} else if m.outcome != Loaded {
				m.outcome = Shared
			}
			switch {
			case r.Collateral:
				again, apart = true, true
			case distrust && r.Late && errors.Is(r.Err, ErrNotFound):
				again = true // the load may have missed a row that was committed before this call
			default:
				m.answer(m.outcome, r.Value, r.Err)
			}
		}
	}
	if c.config.StaleIfError > 0 {
		c.serveStale(by.ctx, misses)
	}
}

// loadMisses joins or starts a load for each miss that has no answer, and waits. It
// returns a result for each that still has none.
func (c *Cache[K, V]) loadMisses(by *caller[V], kind load.Kind, apart bool, misses []miss[K, V]) []load.Result[K, V] {
	err := by.ctx.Err()
	if c.closed.Load() {
		err = ErrClosed
	}
	q := c.loads.NewRequest(by.ctx, kind)
	q.Apart = apart
	for i := range misses {
		switch m := &misses[i]; {
		case m.answered:
		case err != nil:
			m.fail(m.outcome, err)
		default:
			c.join(&q, m, by, apart && len(misses) == 1)
		}
	}
	return q.Wait()
}

// join makes the request wait for a flight of m's key: the one under way, or else a
// new one. If an answer has arrived since the lookup, it gives m that instead.
func (c *Cache[K, V]) join(q *load.Request[K, V], m *miss[K, V], by *caller[V], alone bool) {
	// Before the claim is seen, or else the feed could revoke it and catch up in between.
	notBefore := c.oldestJoinable()
	for seen := (keyState[K, V]{}); !c.answerFromCache(m, &seen); {
		joining, err := load.Refused, error(nil)
		if f := seen.Claim; f != nil && !c.outlived(f) {
			if joining, err = q.Join(&f.Flight, false, notBefore); joining == load.Entangled {
				joining, err = c.joinStandIn(q, f, by, notBefore)
			}
		}
		if joining == load.Refused && err == nil {
			f := c.newFlight(q, m.hash, m.key, by)
			f.Alone, f.doubt, f.audited = f.Alone || alone, seen.Doubt, m.audit
			if c.store.Claim(m.hash, f, &seen) {
				// Others can find it now, so this can fail like any other Join.
				joining, err = q.Join(&f.Flight, true, 0)
			}
		}
		if err != nil {
			m.fail(m.outcome, err)
		}
		if err != nil || joining == load.Joined {
			return
		}
	}
}

// joinStandIn is for a loader that needs a key whose flight f is, by way of a batch,
// waiting for that loader. The key is loaded once more, alone. f keeps the claim, or
// else the batches of a real cycle could be formed again without end.
func (c *Cache[K, V]) joinStandIn(q *load.Request[K, V], f *flight[K, V], by *caller[V], notBefore clock.Instant) (load.Joining, error) {
	for {
		last := f.standIn.Load()
		if last != nil {
			if joining, err := q.Join(&last.Flight, false, notBefore); joining == load.Joined || err != nil {
				return joining, err
			}
		}
		next := c.newFlight(q, f.hash, f.Key, by)
		next.Alone, next.claim, next.doubt = true, f, f.doubt
		if f.standIn.CompareAndSwap(last, next) {
			if joining, err := q.Join(&next.Flight, true, 0); joining == load.Joined || err != nil {
				return joining, err
			}
		}
	}
}

func (c *Cache[K, V]) answerFromCache(m *miss[K, V], seen *keyState[K, V]) bool {
	if seen.Entry != nil {
		if e := c.peek(m.hash, m.key); e != nil {
			m.answer(Hit, e.Value, nil)
		}
	} else if seen.Absence != nil && !c.exact() && c.remembersAbsent(m.hash, m.key) {
		m.fail(RuledOut, ErrNotFound)
	}
	return m.answered
}

// outlived reports whether f may have read a value that must no longer be served.
func (c *Cache[K, V]) outlived(f *flight[K, V]) bool {
	return f.doubt.Until != 0 && c.clock.NowFor(f.doubt.EndBy) >= f.doubt.EndBy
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

// serveStale answers the misses whose loads failed with values that StaleIfError
// allows. Any write would have removed such a value, so one that is still stored was
// neither deleted nor replaced.
func (c *Cache[K, V]) serveStale(ctx context.Context, misses []miss[K, V]) {
	if c.closed.Load() || errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	for i := range misses {
		if m := &misses[i]; m.failed() && m.outcome != 0 {
			if e := c.peekStale(m.hash, m.key, c.config.StaleIfError); e != nil {
				e.Touch()
				c.staleAnswers.Add(1)
				m.answer(Stale, e.Value, nil)
			}
		}
	}
}
