package redisfeed

import (
	"context"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// Follow returns a source that gets its keys and changes from the relays of the
// Name, with every promise of the source that they read. It does not connect;
// the guard or cache that is given the source does, in the background.
//
// If the only relays have another key type or version of the protocol, or their
// source is wrongly set up, Ready returns an error that matches guard.ErrSetup.
func Follow[K comparable](config Config) (guard.Source[K], error) {
	t, err := topicOf[K](config)
	if err != nil {
		return nil, err
	}
	return followed[K]{t}, nil
}

type followed[K comparable] struct{ *topic }

// A follower is one feed. Open, Keys and Follow take turns to run its link, and
// Barrier hands its work to Follow. So it needs no lock.
type follower[K comparable] struct {
	link  *link
	keys  *codec[K]
	first message // the snapshot's first page
	calls chan barrierCall

	log      cursor
	barriers barriers
}

func (s followed[K]) Open(ctx context.Context) (guard.Feed[K], error) {
	f := &follower[K]{link: newLink(s.topic), keys: codecOf[K](), calls: make(chan barrierCall)}
	err := f.link.join(ctx)
	if err == nil {
		f.first, err = f.pull(ctx, newest, 0)
	}
	if err != nil {
		f.Close()
		return nil, s.explain(err)
	}
	return f, nil
}

func (f *follower[K]) Hints() guard.Hints {
	return guard.Hints{Keys: int(min(f.first.keys, math.MaxInt32)), ConcurrentBarriers: true, Origin: strconv.FormatUint(f.link.relays.origin, 36)}
}

// pull returns a page of a snapshot.
func (f *follower[K]) pull(ctx context.Context, position, number uint64) (message, error) {
	f.link.request(message{kind: askPage, position: position, number: number})
	for {
		m, err := f.link.next(ctx, nil)
		if err == nil {
			err = f.link.relays.lost()
		}
		if err != nil {
			return message{}, err
		}
		if (m.kind == snapshotPage || m.kind == noKeys) && m.number == number && (position == newest || m.position == position) {
			f.link.request(message{})
			return m.message, nil
		}
	}
}

func (f *follower[K]) Keys(ctx context.Context) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		if f.first.kind == noKeys {
			yield(*new(K), guard.ErrNoKeys)
			return
		}
		for m, err := f.first, error(nil); ; {
			for _, encoded := range page(m.body).records() {
				if key, err := f.keys.decode(encoded); !yield(key, f.link.explain(err)) || err != nil {
					return
				}
			}
			if m.number+1 >= f.first.pages {
				return
			}
			if m, err = f.pull(ctx, f.first.position, m.number+1); err != nil {
				yield(*new(K), f.link.explain(err))
				return
			}
		}
	}
}

func (f *follower[K]) Follow(ctx context.Context, apply func(guard.Change[K])) error {
	f.log = cursor{applied: f.first.position}
	f.link.listenToLog()
	for {
		if err := f.step(ctx, apply); err != nil {
			f.link.fail(err)
			return f.link.explain(err)
		}
	}
}

// step waits for one event, and does all that it makes possible.
func (f *follower[K]) step(ctx context.Context, apply func(guard.Change[K])) error {
	e, err := f.link.next(ctx, f.calls)
	if err != nil {
		return err
	}
	switch {
	case e.call != nil:
		f.barriers.add(*e.call, f.link.ask(e.call.slack))
	case e.askNow:
		f.link.ask(0)
	case e.tick:
		if slack, due := f.barriers.nextAsk(time.Since(f.link.askedAt)); due {
			f.link.ask(slack)
		}
	case e.kind == logPage:
		f.log.add(e.position, e.body)
	case e.kind == barrierPassed && f.link.isAnswer(e.number):
		end := f.log.add(e.position, e.body)
		f.barriers.answer(e.number, end)
		f.log.barrierAt(end)
	}

	for p, replayed := range f.log.due() {
		if err := f.keys.replay(p, replayed, apply); err != nil {
			return err
		}
	}
	f.link.relays.passed(f.barriers.pass(f.log.applied))
	f.link.repair(f.log.applied, f.log.hasGap())

	if position, ok := f.link.handOver(f.log.applied); ok {
		f.log, f.barriers.answers = cursorAfterHandover(position), nil
		return nil
	}
	return f.link.relays.lost()
}

func (f *follower[K]) Barrier(ctx context.Context) error {
	call := barrierCall{ctx: ctx, slack: guard.BarrierSlack(ctx), passed: make(chan struct{})}
	for calls := f.calls; ; calls = nil {
		select {
		case calls <- call:
		case <-call.passed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-f.link.life.Done():
			return f.link.explain(context.Cause(f.link.life))
		}
	}
}

func (f *follower[K]) Close() { f.link.close() }
