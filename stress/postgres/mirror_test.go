package postgres

import (
	"context"
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A mirror is a source that keeps, exactly, the keys that a guard is given. So it
// shows a key that a filter would hide behind another's fingerprint.
type mirror struct {
	guard.Source[string]
	failf func(format string, args ...any)

	mu   sync.Mutex
	keys map[string]int // copies, by the latest feed that was scanned; nil if it has none

	updates atomic.Int64
}

func (m *mirror) current() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.keys)
}

func (m *mirror) Open(ctx context.Context) (guard.Feed[string], error) {
	feed, err := m.Source.Open(ctx)
	if err != nil {
		return nil, err
	}
	return &mirroredFeed{feed, m}, nil
}

type mirroredFeed struct {
	guard.Feed[string]
	*mirror
}

func (f *mirroredFeed) Hints() guard.Hints {
	return f.Feed.(interface{ Hints() guard.Hints }).Hints()
}

func (f *mirroredFeed) Keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		keys := make(map[string]int)
		for key, err := range f.Feed.Keys(ctx) {
			if !yield(key, err) || err != nil {
				return
			}
			keys[key]++
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.keys = keys
	}
}

func (f *mirroredFeed) Follow(ctx context.Context, apply func(guard.Change[string])) error {
	return f.Feed.Follow(ctx, func(c guard.Change[string]) {
		f.record(c)
		apply(c)
	})
}

func (m *mirror) record(c guard.Change[string]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.updates.Add(int64(len(c.Updated))); m.keys == nil {
		return
	}
	for _, key := range c.Inserted {
		m.keys[key]++
	}
	for _, key := range c.Deleted {
		if m.keys[key]--; m.keys[key] < 0 {
			m.failf("the feed deleted %q, which it had not inserted", key)
		}
		if m.keys[key] == 0 {
			delete(m.keys, key)
		}
	}
}
