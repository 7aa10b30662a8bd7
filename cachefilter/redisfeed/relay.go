package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

const (
	beatInterval = 200 * time.Millisecond

	// The pause before a source is opened again grows to this. It starts afresh
	// after a feed that lasted as long.
	maxSourcePause = 5 * time.Second

	maxBeatText = 400 // bytes; every follower gets it five times a second
)

var errSoleWriter = fmt.Errorf("%w: a SoleWriter has no changes to relay; use Broadcast", guard.ErrSetup)

// Relay reads a source once and passes it on to all who Follow the Name. Run two,
// in different processes, so that either can be restarted. A relay holds the
// source's keys in memory.
//
// It runs until ctx ends, and returns ctx's error. It outlasts any failure of
// the source or of Redis, and logs it. It returns early only for what no retry
// can mend: a bad Config or key type, a SoleWriter or a Broadcast as the source,
// or a server that refuses it at the start.
func Relay[K comparable](ctx context.Context, config Config, source guard.Source[K]) error {
	t, err := topicOf[K](config)
	if err != nil {
		return err
	}
	return runRelay(ctx, t, source)
}

// A relay opens its source again and again, and beats all the while.
type relay[K comparable] struct {
	*topic
	source guard.Source[K]

	serving atomic.Pointer[epoch] // nil until the scan is over
	waiting atomic.Pointer[string]
	failure atomic.Pointer[error] // why the last feed ended, until another opens
}

func runRelay[K comparable](ctx context.Context, t *topic, source guard.Source[K]) error {
	if source == nil {
		return errors.New("redisfeed: Relay's source is required")
	}
	if _, ok := source.(guard.Group[K]); ok {
		return t.explain(errNotJoined)
	}
	r := &relay[K]{topic: t, source: source}
	if err := t.publishAtPrimary(ctx, t.packet(t.beats(), r.status())); errors.Is(err, guard.ErrSetup) {
		return t.explain(err)
	}
	var beating sync.WaitGroup
	defer beating.Wait()
	life, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	life = guard.Listen(life, func(what string) { r.waiting.Store(&what) }, func() { stop(errSoleWriter) })
	beating.Go(func() { r.beat(life) })

	for retry := (backoff{limit: maxSourcePause}); ; retry.wait(life) {
		served, err := r.attempt(life)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case life.Err() != nil:
			return t.explain(context.Cause(life))
		case errors.Is(err, errNotJoined): // a Broadcast in a wrapper
			return err
		case served > maxSourcePause:
			retry.pause = 0
		}
		r.failure.Store(&err)
		t.warnings.warn("the relay's source failed, and will be opened again", err)
	}
}

// attempt opens, scans and serves one feed. It returns how long it served, and why it ended.
func (r *relay[K]) attempt(ctx context.Context) (served time.Duration, err error) {
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer r.waiting.Store(nil)
	feed, err := r.source.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer feed.Close()
	r.failure.Store(nil)
	var hints guard.Hints
	if f, ok := feed.(interface{ Hints() guard.Hints }); ok {
		hints = f.Hints()
	}
	keys := codecOf[K]()
	first, err := scan(ctx, feed, keys)
	keyless := errors.Is(err, guard.ErrNoKeys)
	if err != nil && !keyless {
		return 0, fmt.Errorf("scanning keys: %w", err)
	}
	r.waiting.Store(nil)

	// A follower with a filter cannot go on from a feed without keys, so that is another origin.
	origin := xxhash.Sum64String(fmt.Sprint(keyless, hints.Origin)) % maxNumber
	e, began := newEpoch(r.topic, first, keyless, origin), time.Now()
	r.warnings.logger.Info("redisfeed: the relay is serving", "keys", first.keys)
	r.serving.Store(e)
	defer r.serving.Store(nil)
	e.serve(ctx, fail, feed.Barrier, hints.ConcurrentBarriers, func() error {
		return feed.Follow(ctx, func(change guard.Change[K]) {
			if ctx.Err() != nil {
				return
			}
			if err := logChange(e, keys, change); err != nil {
				fail(err)
			}
		})
	})
	return time.Since(began), context.Cause(ctx)
}

// scan returns a feed's snapshot, which is empty if the error is ErrNoKeys.
func scan[K comparable](ctx context.Context, feed guard.Feed[K], keys *codec[K]) (*snapshot, error) {
	s := new(snapshot)
	for key, err := range feed.Keys(ctx) {
		if err != nil {
			return new(snapshot), err
		}
		encoded, err := keys.encode(key)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", guard.ErrSetup, err)
		}
		s.pages.add(opInsert, encoded)
		if s.keys++; ctx.Err() != nil {
			break
		}
	}
	return s, ctx.Err() // an iterator may end quietly when its context does
}

// logChange adds a transaction to e's log. It fails if followers' filters would miss a key.
func logChange[K comparable](e *epoch, keys *codec[K], change guard.Change[K]) error {
	defer offer(e.logGrew, struct{}{})
	if change.All {
		e.history.add(opAll, nil)
	}
	for i, list := range [...][]K{change.Inserted, change.Updated, change.Deleted} {
		o := opInsert + op(i)
		if e.keyless {
			o = opUpdate
		}
		for _, key := range list {
			switch encoded, err := keys.encode(key); {
			case err == nil:
				e.history.add(o, encoded)
			case o == opUpdate:
				e.warnings.warn("telling followers to drop every value", err)
				e.history.add(opAll, nil)
			default:
				return fmt.Errorf("%w: %w", guard.ErrSetup, err)
			}
		}
	}
	return nil
}

func (r *relay[K]) beat(ctx context.Context) {
	for tick := time.Tick(beatInterval); await(ctx, tick); {
		if err := r.publish(ctx, r.packet(r.beats(), r.status())); err != nil && ctx.Err() == nil {
			r.warnings.warn("the relay cannot publish", err)
		}
	}
}

// status returns the next beat.
func (r *relay[K]) status() message {
	m, text := message{kind: beatWaiting}, "its scan"
	if e := r.serving.Load(); e != nil {
		if e.isCurrent() {
			return message{kind: beatCurrent, epoch: e.id, position: e.history.end(), origin: e.origin}
		}
		m.epoch, text = e.id, "a barrier of its source, or its subscription"
	}
	if what := r.waiting.Load(); what != nil && *what != "" {
		text = *what
	} else if err := r.failure.Load(); err != nil && errors.Is(*err, guard.ErrSetup) {
		m.kind, text = beatBadSetup, (*err).Error()
	} else if err != nil {
		text = "its source, which failed: " + (*err).Error()
	}
	m.body = []byte(text[:min(len(text), maxBeatText)])
	return m
}
