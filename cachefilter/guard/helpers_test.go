package guard_test

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

type sourceFunc func(context.Context) (guard.Feed[int], error)

func (f sourceFunc) Open(ctx context.Context) (guard.Feed[int], error) { return f(ctx) }

// wrapFeeds passes each feed of source through wrap.
func wrapFeeds(source guard.Source[int], wrap func(guard.Feed[int]) guard.Feed[int]) guard.Source[int] {
	return sourceFunc(func(ctx context.Context) (guard.Feed[int], error) {
		feed, err := source.Open(ctx)
		return wrap(feed), err
	})
}

// A remote is a store whose barriers and queries take time, and are counted.
type remote struct {
	store
	hints               guard.Hints
	delay               atomic.Int64 // of a barrier's answer
	barriers, queries   atomic.Int64
	inBarrier, overlaps atomic.Int64
}

const queryTime = time.Millisecond

func newRemote(delay time.Duration, concurrent bool) *remote {
	r := &remote{hints: guard.Hints{ConcurrentBarriers: concurrent}}
	r.delay.Store(int64(delay))
	return r
}

func (r *remote) Open(ctx context.Context) (guard.Feed[int], error) {
	feed, err := r.store.Open(ctx)
	return remoteFeed{feed, r}, err
}

// exists asks for key through g.
func (r *remote) exists(ctx context.Context, g *guard.Guard[int], key int) (found bool) {
	_ = g.Read(ctx, key, func(context.Context) error {
		r.queries.Add(1)
		_, found = r.Get(key)
		time.Sleep(queryTime)
		return nil
	})
	return found
}

type remoteFeed struct {
	guard.Feed[int]
	*remote
}

func (f remoteFeed) Hints() guard.Hints { return f.hints }

func (f remoteFeed) Keys(ctx context.Context) iter.Seq2[int, error] { return f.Feed.Keys(ctx) }

// Follow brings each change late, so that only a barrier makes the filter right.
func (f remoteFeed) Follow(ctx context.Context, apply func(guard.Change[int])) error {
	return f.Feed.Follow(ctx, func(c guard.Change[int]) { time.Sleep(queryTime / 8); apply(c) })
}

func (f remoteFeed) Barrier(ctx context.Context) error {
	f.barriers.Add(1)
	if f.inBarrier.Add(1) > 1 {
		f.overlaps.Add(1)
	}
	defer f.inBarrier.Add(-1)
	answer := time.After(time.Duration(f.delay.Load()))
	if err := f.Feed.Barrier(ctx); err != nil {
		return err
	}
	select {
	case <-answer:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// scripted is a feed of the keys [0, keys), and the changes that it is sent.
type scripted struct {
	keys    int
	hints   guard.Hints
	changes chan guard.Change[int]
}

func (s *scripted) Open(context.Context) (guard.Feed[int], error) { return s, nil }
func (s *scripted) Hints() guard.Hints                            { return s.hints }
func (*scripted) Barrier(context.Context) error                   { return nil }
func (*scripted) Close()                                          {}

func (s *scripted) Keys(context.Context) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for key := 0; key < s.keys && yield(key, nil); key++ {
		}
	}
}

func (s *scripted) Follow(ctx context.Context, apply func(guard.Change[int])) error {
	for {
		select {
		case c := <-s.changes:
			apply(c)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
