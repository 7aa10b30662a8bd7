package redisfeed

import (
	"context"
	"iter"
	"sync"
	"testing"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A lastGasp is a feed that gives a change just as it is stopped, and then passes its barrier.
type lastGasp struct {
	ready   sync.WaitGroup
	applied chan struct{}
}

func (*lastGasp) Keys(context.Context) iter.Seq2[string, error] {
	return func(func(string, error) bool) {}
}

func (f *lastGasp) Follow(ctx context.Context, apply func(guard.Change[string])) error {
	for range 20_000 { // a context ends before its children do, and these widen that gap
		_, cancel := context.WithCancel(ctx)
		defer cancel()
	}
	f.ready.Done()
	<-ctx.Done()
	apply(guard.Change[string]{Inserted: []string{"new"}})
	close(f.applied)
	return ctx.Err()
}

func (f *lastGasp) Barrier(context.Context) error {
	f.ready.Done()
	<-f.applied
	return nil
}

func (*lastGasp) Close() {}

func TestStoppingRelayPassesNoBarrierOverAChangeThatItDropped(t *testing.T) {
	for range 20 {
		feed := &lastGasp{applied: make(chan struct{})}
		feed.ready.Add(2)
		topic, _ := connect[string](t, newNetwork(t))
		r := &relay[string]{topic: topic, source: openFunc(func(context.Context) (guard.Feed[string], error) { return feed, nil })}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _, _ = r.attempt(ctx) })
		feed.ready.Wait()
		e := r.serving.Load()
		stop()
		if running.Wait(); e.passed.Load() && e.history.end() == 0 {
			t.Fatal("a barrier passed, and the log lacks a change from before it")
		}
	}
}
