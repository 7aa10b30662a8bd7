package redisfeed

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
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
	f := &memberFeed[K]{reporter: m.reporter, inbox: make(chan string, inboxSize), heard: make(chan uint64, 1)}
	f.life, f.fail = context.WithCancelCause(context.Background())
	f.listening.Go(func() {
		f.fail(m.listen(f.life, []string{m.reports(), m.echoesOf(m.id)},
			func() { offer(f.heard, subscribed) },
			func(payload string) { send(f.life, f.inbox, payload) }))
	})
	if err := f.hear(ctx, subscribed, nil); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// A memberFeed is one subscription, which is in order and loses nothing while it lasts.
type memberFeed[K comparable] struct {
	reporter  *reporter[K]
	life      context.Context
	fail      context.CancelCauseFunc
	listening sync.WaitGroup
	inbox     chan string
	awaited   atomic.Uint64 // the last barrier's number
	heard     chan uint64   // subscribed, and then each echo once all before it has been applied
}

const subscribed = 0

func (f *memberFeed[K]) hear(ctx context.Context, wanted uint64, failures <-chan error) (err error) {
	for timeout := time.After(echoTimeout); err == nil; {
		select {
		case number := <-f.heard:
			if number == wanted {
				return nil
			}
		case err = <-failures:
		case <-timeout:
			err = fmt.Errorf("no word from Redis for %v", echoTimeout)
		case <-f.life.Done():
			err = context.Cause(f.life)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return f.reporter.explain(err)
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
				if m.number == f.awaited.Load() { // one for an earlier feed could take its room
					offer(f.heard, m.number)
				}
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
	r, number := f.reporter, newID()
	select {
	case <-r.failures: //nolint:errcheck // it is from before the call
	default:
	}
	f.awaited.Store(number)
	r.enqueue(func(b *batch) { b.echo = number })
	return f.hear(ctx, number, r.failures)
}

func (f *memberFeed[K]) Close() {
	f.fail(nil)
	f.listening.Wait()
}
