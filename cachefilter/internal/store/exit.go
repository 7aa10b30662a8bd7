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
	if group := s.countExits(st, why, 1); group != nil {
		return Exit[K, V]{e, why, group}
	}
	return Exit[K, V]{}
}

// countExits makes AwaitExits wait for n more values. That is done under the
// lock that removed them, so whoever sees one gone also waits for it.
func (s *Store[K, V, F]) countExits(st *stripe[K, F], why Cause, n int) *sync.WaitGroup {
	st.left[why] += uint64(n)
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
