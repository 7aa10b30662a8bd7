package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// echoTimeout is how long a barrier waits before it takes its connection for dead.
const echoTimeout = 3 * time.Second

var errNotJoined = fmt.Errorf("%w: a Broadcast must be given to a cache or a guard as it is, and not wrapped or relayed", guard.ErrSetup)

// Broadcast returns a source by which caches of one Name hear of each other's
// Write and Changed. It works with any store, and has no keys, so it denies none.
//
// A writer can die between its commit and its report. Only the cache's TTL bounds
// how long that change goes unseen, so cachefilter.New requires one.
func Broadcast[K comparable](config Config) (guard.Source[K], error) {
	t, err := topicOf[K](config)
	if err != nil {
		return nil, err
	}
	return group[K]{t}, nil
}

type group[K comparable] struct{ *topic }

func (g group[K]) Open(context.Context) (guard.Feed[K], error) { return nil, g.explain(errNotJoined) }

func (g group[K]) Join() guard.Member[K] { return member[K]{newReporter[K](g.topic)} }

// A member is one cache's part in a Broadcast. Its reporter outlives its feeds.
type member[K comparable] struct{ *reporter[K] }

func (m member[K]) Open(ctx context.Context) (guard.Feed[K], error) {
	f := &memberFeed[K]{reporter: m.reporter, inbox: make(chan string, inboxSize), echoes: make(chan uint64, 1), closed: make(chan struct{})}
	f.life, f.fail = context.WithCancelCause(context.Background())
	subscribed := make(chan struct{})
	go func() {
		defer close(f.closed)
		f.fail(m.listen(f.life, []string{m.reports(), m.echoesOf(m.id)},
			func() { close(subscribed) },
			func(payload string) { send(f.life, f.inbox, payload) }))
	}()
	ctx, cancel := f.untilSilent(ctx)
	defer cancel()
	if !await(ctx, subscribed) {
		f.Close()
		return nil, m.explain(context.Cause(ctx))
	}
	return f, nil
}

// A memberFeed is one subscription, which is in order and loses nothing while it lasts.
type memberFeed[K comparable] struct {
	reporter *reporter[K]
	life     context.Context
	fail     context.CancelCauseFunc
	closed   chan struct{}
	inbox    chan string
	echoes   chan uint64 // each after all that came before it has been applied
}

// untilSilent returns a context that also ends with f, and after echoTimeout.
func (f *memberFeed[K]) untilSilent(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(echoTimeout, func() { cancel(fmt.Errorf("no word from Redis for %v", echoTimeout)) })
	stop := context.AfterFunc(f.life, func() { cancel(context.Cause(f.life)) })
	return ctx, func() { timer.Stop(); stop(); cancel(nil) }
}

func (f *memberFeed[K]) Keys(context.Context) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) { yield(*new(K), guard.ErrNoKeys) }
}

func (f *memberFeed[K]) Follow(ctx context.Context, apply func(guard.Change[K])) error {
	t, keys := f.reporter.topic, codecOf[K]()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.life.Done():
			return t.explain(context.Cause(f.life))
		case payload := <-f.inbox:
			m, err := t.unmarshal(payload)
			switch {
			case err != nil:
			case m.kind == echo:
				offer(f.echoes, m.number)
			case m.kind != report:
				err = errUnreadable
			case m.sender != f.reporter.id: // the cache has dealt with its own
				err = keys.replay(m.body, true, apply)
			}
			if err != nil {
				t.warnings.warn("dropping every value, since a report may have named any", err)
				apply(guard.Change[K]{All: true})
			}
		}
	}
}

// Barrier sends an echo behind this member's reports. The server delivers it
// after every report that it took before. Calls do not overlap.
func (f *memberFeed[K]) Barrier(ctx context.Context) error {
	ctx, cancel := f.untilSilent(ctx)
	defer cancel()
	r, number := f.reporter, newID()
	err := r.flush(ctx, false)
	if err == nil {
		err = r.publishAtPrimary(ctx, r.packet(r.echoesOf(r.id), message{kind: echo, sender: r.id, number: number}))
	}
	for err == nil {
		select {
		case heard := <-f.echoes:
			if heard == number {
				return nil
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return r.explain(err)
}

func (f *memberFeed[K]) Close() {
	f.fail(nil)
	<-f.closed
}
