package store

import "sync"

// A Cause says why a value left.
type Cause uint8

// The causes, as package cachefilter documents them.
const (
	Evicted Cause = iota
	Expired
	Replaced
	Deleted
	Cleared
	Causes // their number
)

// An Exit is a value that has left. Whoever is given one must call Done.
type Exit[K comparable, V any] struct {
	Entry *Entry[K, V]
	Cause Cause
	group *sync.WaitGroup
}

// Done says that the user has been told.
func (x Exit[K, V]) Done() { x.group.Done() }

// exit records that e has left. Its result is zero if nobody wants exits.
func (s *Store[K, V, F]) exit(st *stripe[K, F], e *Entry[K, V], why Cause) Exit[K, V] {
	st.left[why]++
	if group := s.expectExits(st, 1); group != nil {
		return Exit[K, V]{e, why, group}
	}
	return Exit[K, V]{}
}

// expectExits makes AwaitExits wait for n more values. That is done under the
// lock that removed them, so whoever sees one gone also waits for it.
func (s *Store[K, V, F]) expectExits(st *stripe[K, F], n int) *sync.WaitGroup {
	if s.config.OnExit == nil {
		return nil
	}
	if st.undelivered == nil {
		st.undelivered = new(sync.WaitGroup)
	}
	st.undelivered.Add(n)
	return st.undelivered
}

// queue passes on an exit that has no caller to take it.
func (s *Store[K, V, F]) queue(x Exit[K, V]) {
	if x.Entry != nil {
		s.config.OnExit(x)
	}
}

// AwaitExits returns when every value that left before the call is Done. Later
// ones join new groups, so they cannot hold it up for ever.
func (s *Store[K, V, F]) AwaitExits() {
	if s.config.OnExit == nil {
		return
	}
	// An earlier caller has taken groups that this one must outlast too.
	s.awaiting <- struct{}{}
	defer func() { <-s.awaiting }()

	var groups []*sync.WaitGroup
	s.visit(func(_ int, st *stripe[K, F]) {
		if st.undelivered != nil {
			groups, st.undelivered = append(groups, st.undelivered), nil
		}
	})
	for _, group := range groups {
		group.Wait()
	}
}

// Discard queues the exit of a value that was never stored, as if it had been stored
// for an instant.
func (s *Store[K, V, F]) Discard(e *Entry[K, V], why Cause) {
	st := s.lock(e.ID.Hash())
	defer st.mu.Unlock()
	if !s.silenced.Load() {
		st.costAdded += uint64(e.Cost())
		s.queue(s.exit(st, e, why))
	}
}

// Silence is AwaitExits for a closed store. No exit comes after it.
func (s *Store[K, V, F]) Silence() {
	s.silenced.Store(true)
	s.AwaitExits()
}
