package store

import (
	"sync"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/spin"
)

// A turn lets the Computes of one key run one after another, with no stripe's
// lock held.
//
// Another write of the key does not wait. It overtakes the Compute, which then
// counts as having taken effect just before it: the computed value was there
// for an instant in which nobody looked. So the function never runs twice.
type turn[K comparable] struct {
	held sync.Mutex // waited for with no stripe's lock; in use once shared is set

	// Guarded by the stripe's lock:
	key       K
	callers   int  // the holder and those who wait
	shared    bool // a second caller has come
	overtaken bool
	cause     Cause // of the first write that overtook it
	next      *turn[K]
}

func (t *turn[K]) overtake(why Cause) {
	if !t.overtaken {
		t.overtaken, t.cause = true, why
	}
}

func (st *stripe[K, F]) overtake(key K, why Cause) {
	if t := st.turnOf(key); t != nil {
		t.overtake(why)
		st.claims.remove(key) // the Compute now counts as done, so no later caller may join an older load
	}
}

func (st *stripe[K, F]) turnOf(key K) *turn[K] {
	t := st.turns
	for t != nil && t.key != key {
		t = t.next
	}
	return t
}

// An Action is what a Compute does to its key.
type Action[K comparable, V any] struct {
	Write bool         // false leaves the key as it is
	Entry *Entry[K, V] // nil removes the value
	Cause Cause        // for the value that a nil Entry removes
	Now   clock.Instant
}

// Compute calls decide once with key's entry, expired or not, or nil, and
// applies its action. If decide panics, nothing changes.
func (s *Store[K, V, F]) Compute(hash uint64, key K, decide func(*Entry[K, V]) Action[K, V]) (r Result[K, V]) {
	t, old, first := s.joinTurn(hash, key)
	if !first {
		spin.Lock(&t.held)
		old = s.beginTurn(t, hash, key)
	}
	var action Action[K, V]
	defer func() { r = s.endTurn(t, hash, key, action) }()
	action = decide(old)
	return r
}

// joinTurn returns key's turn. For the first caller it has begun.
func (s *Store[K, V, F]) joinTurn(hash uint64, key K) (t *turn[K], old *Entry[K, V], first bool) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if t = st.turnOf(key); t != nil {
		t.callers++
		if !t.shared {
			t.held.Lock()                            // for the first caller, who did not need to
			t.shared, t.key = true, s.keys.Copy(key) // its key may not outlast its call
		}
		return t, nil, false
	}
	if t, _ = s.spareTurns.Get().(*turn[K]); t == nil {
		t = new(turn[K])
	}
	t.key, t.callers, t.shared, t.overtaken = key, 1, false, false
	t.next, st.turns = st.turns, t
	return t, s.Lookup(hash, key), true
}

func (s *Store[K, V, F]) beginTurn(t *turn[K], hash uint64, key K) *Entry[K, V] {
	st := s.lock(hash)
	defer st.mu.Unlock()
	t.overtaken = false
	return s.Lookup(hash, key)
}

// endTurn applies an action, and lets the next caller in.
func (s *Store[K, V, F]) endTurn(t *turn[K], hash uint64, key K, a Action[K, V]) (r Result[K, V]) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	switch {
	case !a.Write || s.closed:
	case t.overtaken && a.Entry != nil:
		st.costAdded += uint64(a.Entry.Cost())
		r = Result[K, V]{Stored: true, Exit: s.exit(st, a.Entry, t.cause)}
	case a.Entry != nil:
		s.fence(st, hash, key)
		r = s.put(st, a.Entry, a.Now)
	case !t.overtaken:
		s.fence(st, hash, key)
		r = s.drop(st, hash, key, a.Cause)
	}
	if t.shared {
		t.held.Unlock()
	}
	t.callers--
	if t.callers == 0 {
		st.unlink(t)
		s.spareTurns.Put(t)
	}
	return r
}

func (st *stripe[K, F]) unlink(t *turn[K]) {
	link := &st.turns
	for *link != t {
		link = &(*link).next
	}
	*link = t.next
	t.key, t.next = *new(K), nil
}
