package store

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"

// A turn lets the Computes of one key run one after another, with no stripe's
// lock held.
//
// Another write of the key does not wait. It overtakes the Compute, which then
// counts as having taken effect just before it: the computed value was there
// for an instant in which nobody looked. So the function never runs twice.
type turn[K comparable] struct {
	// Guarded by the stripe's lock:
	key       K
	callers   int           // the holder and those who wait
	baton     chan struct{} // passes the turn on; nil until a second caller comes
	overtaken bool
	cause     Cause // of the first write that overtook it
	next      *turn[K]
}

func (t *turn[K]) overtake(why Cause) {
	if !t.overtaken {
		t.overtaken, t.cause = true, why
	}
}

func (s *Store[K, V, F]) overtake(st *stripe[K, F], key K, why Cause) {
	if t := st.turnOf(key); t != nil {
		t.overtake(why)
		s.revokeClaim(st, key, why) // the Compute now counts as done, so no later caller may join an older load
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
	Write  bool         // false leaves the key as it is
	Entry  *Entry[K, V] // nil removes the value
	Cause  Cause        // for the value that a nil Entry removes
	Doubts Doubts       // that follow such a removal
	Now    clock.Instant
}

// Compute calls decide once with key's entry, expired or not, or nil, and with its
// doubts. It applies the action. If decide panics, nothing changes.
func (s *Store[K, V, F]) Compute(hash uint64, key K, decide func(*Entry[K, V], Doubts) Action[K, V]) (r Result[K, V]) {
	t, baton, old, doubts := s.joinTurn(hash, key)
	if baton != nil {
		spinThenReceive(baton)
		old, doubts = s.beginTurn(t, hash, key)
	}
	var action Action[K, V]
	defer func() { r = s.endTurn(t, hash, key, action) }()
	action = decide(old, doubts)
	return r
}

// spinThenReceive waits for the baton. Most Computes take far less time than it takes to
// sleep and be woken, so two goroutines that count one key would mostly sleep.
func spinThenReceive(baton chan struct{}) {
	const spins = 512
	for range spins {
		select {
		case <-baton:
			return
		default:
		}
	}
	<-baton
}

// joinTurn returns key's turn, with the baton to wait for. If that is nil, it has begun.
func (s *Store[K, V, F]) joinTurn(hash uint64, key K) (t *turn[K], baton chan struct{}, old *Entry[K, V], d Doubts) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if t = st.turnOf(key); t != nil {
		if t.callers++; t.baton == nil {
			t.baton, t.key = make(chan struct{}, 1), s.keys.Copy(key) // the first caller's key may not outlast its call
		}
		return t, t.baton, nil, d
	}
	if t, _ = s.spareTurns.Get().(*turn[K]); t == nil {
		t = new(turn[K])
	}
	t.key, t.callers = key, 1
	t.next, st.turns = st.turns, t
	return t, nil, s.Lookup(hash, key), s.doubtsOf(st, hash)
}

func (s *Store[K, V, F]) beginTurn(t *turn[K], hash uint64, key K) (*Entry[K, V], Doubts) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	t.overtaken = false
	return s.Lookup(hash, key), s.doubtsOf(st, hash)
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
		s.fence(st, hash, key, Replaced)
		r = s.put(st, a.Entry, a.Now)
	case !t.overtaken:
		s.fence(st, hash, key, a.Cause)
		r = s.drop(st, hash, key, a.Cause)
	}
	if a.Doubts != (Doubts{}) {
		s.addDoubts(st, hash, false, a.Doubts)
	}
	if t.callers--; t.callers > 0 {
		t.baton <- struct{}{}
	} else {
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
	*t = turn[K]{}
}
