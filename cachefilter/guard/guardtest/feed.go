package guardtest

import (
	"context"
	"iter"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

type feed[K comparable, V any] struct {
	store    *Store[K, V]
	snapshot []K

	// Guarded by store.mu:
	pending []guard.Change[K]
	applied int
	broken  bool
}

func (f *feed[K, V]) Hints() guard.Hints {
	return guard.Hints{Keys: len(f.snapshot), ConcurrentBarriers: true}
}

func (f *feed[K, V]) Keys(context.Context) iter.Seq2[K, error] { return withoutErrors(f.snapshot) }

func (f *feed[K, V]) Follow(ctx context.Context, apply func(guard.Change[K])) error {
	for {
		var due []guard.Change[K]
		if err := f.await(ctx, func() bool { due = f.pending; return len(due) > 0 }); err != nil {
			return err
		}
		for _, c := range due {
			apply(c)
		}
		f.store.update(func() { f.pending, f.applied = f.pending[len(due):], f.applied+len(due) })
	}
}

func (f *feed[K, V]) Barrier(ctx context.Context) error {
	f.store.mu.Lock()
	committed := f.applied + len(f.pending)
	f.store.mu.Unlock()
	return f.await(ctx, func() bool { return f.applied >= committed })
}

func (f *feed[K, V]) Close() {
	s := f.store
	s.update(func() { s.feeds = slices.DeleteFunc(s.feeds, func(open *feed[K, V]) bool { return open == f }) })
}

// await waits until the store is not silent and ready, which runs under its
// lock, is true.
func (f *feed[K, V]) await(ctx context.Context, ready func() bool) error {
	for s := f.store; ; {
		s.mu.Lock()
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		broken, done, changed := f.broken, !s.silent && ready(), s.changed
		s.mu.Unlock()
		switch {
		case broken:
			return errBroken
		case done:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
