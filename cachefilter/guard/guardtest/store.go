// Package guardtest provides an in-memory store with a change log, for testing
// how a service behaves when its feed lags or breaks, without a database.
package guardtest

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

var errBroken = errors.New("guardtest: the feed was broken")

// A Store is a map that is safe for concurrent use, and a [guard.Source] of its
// keys. The zero value is an empty store.
type Store[K comparable, V any] struct {
	mu      sync.Mutex
	rows    map[K]V
	feeds   []*feed[K, V]
	silent  bool
	changed chan struct{} // closed at the next change to any of the above
}

// Get returns the value for key, and whether there is one.
func (s *Store[K, V]) Get(key K) (V, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, ok := s.rows[key]
	return value, ok
}

// Put inserts or updates a row.
func (s *Store[K, V]) Put(key K, value V) {
	s.update(func() {
		if _, ok := s.rows[key]; ok {
			s.log(guard.Change[K]{Updated: []K{key}})
		} else {
			s.log(guard.Change[K]{Inserted: []K{key}})
		}
		if s.rows == nil {
			s.rows = make(map[K]V)
		}
		s.rows[key] = value
	})
}

// Delete removes a row, if there is one.
func (s *Store[K, V]) Delete(key K) {
	s.update(func() {
		if _, ok := s.rows[key]; ok {
			s.log(guard.Change[K]{Deleted: []K{key}})
			delete(s.rows, key)
		}
	})
}

// Keys yields the keys as they are when the loop starts. It suits
// [guard.SoleWriter].
func (s *Store[K, V]) Keys(context.Context) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		s.mu.Lock()
		keys := slices.Collect(maps.Keys(s.rows))
		s.mu.Unlock()
		withoutErrors(keys)(yield)
	}
}

// Silence stops or resumes the feeds. While they are silent they deliver no
// change and pass no barrier, but do not fail.
func (s *Store[K, V]) Silence(silent bool) { s.update(func() { s.silent = silent }) }

// Break makes the open feeds fail, and lose what they had not delivered.
func (s *Store[K, V]) Break() {
	s.update(func() {
		for _, f := range s.feeds {
			f.broken = true
		}
	})
}

// Open implements [guard.Source].
func (s *Store[K, V]) Open(context.Context) (guard.Feed[K], error) {
	f := &feed[K, V]{store: s}
	s.update(func() { f.snapshot, s.feeds = slices.Collect(maps.Keys(s.rows)), append(s.feeds, f) })
	return f, nil
}

func (s *Store[K, V]) log(c guard.Change[K]) {
	for _, f := range s.feeds {
		f.pending = append(f.pending, c)
	}
}

func (s *Store[K, V]) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func withoutErrors[K comparable](keys []K) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}
