package store

import (
	"maps"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

// claims are the loads under way in a stripe. There is seldom more than one, and
// that one is kept apart, since a map costs a quick load a tenth of its time.
type claims[K comparable, F any] struct {
	first    *F
	firstKey *K
	others   map[K]*F // nil when empty, since a map never shrinks
}

func (c *claims[K, F]) any() bool { return c.first != nil || c.others != nil }

func (c *claims[K, F]) get(key K) *F {
	if c.first != nil && *c.firstKey == key {
		return c.first
	}
	return c.others[key]
}

func (c *claims[K, F]) put(key *K, claim *F) {
	switch {
	case c.first == nil:
		c.first, c.firstKey = claim, key
	case c.others == nil:
		c.others = map[K]*F{*key: claim}
	default:
		c.others[*key] = claim
	}
}

func (c *claims[K, F]) remove(key K) {
	if c.first != nil && *c.firstKey == key {
		c.first, c.firstKey = nil, nil
	} else if c.others != nil {
		delete(c.others, key)
		if len(c.others) == 0 {
			c.others = nil
		}
	}
}

// release ends a claim, and reports whether it still held.
func (c *claims[K, F]) release(key K, claim *F) bool {
	if c.get(key) != claim {
		return false
	}
	c.remove(key)
	return true
}

func (c *claims[K, F]) all(yield func(K, *F) bool) {
	if c.first == nil || yield(*c.firstKey, c.first) {
		maps.All(c.others)(yield)
	}
}

// revokeClaim takes away the claim on key, if there is one.
func (s *Store[K, V, F]) revokeClaim(st *stripe[K, F], key K, why Cause) {
	if claim := st.claims.get(key); claim != nil {
		st.claims.remove(key)
		s.config.OnObsolete(claim, why)
	}
}

// orphan tells the load of key, if there is one, that the key's value has left.
func (s *Store[K, V, F]) orphan(st *stripe[K, F], key K, why Cause) {
	if !st.claims.any() {
		return
	}
	if claim := st.claims.get(key); claim != nil && s.config.OnObsolete(claim, why) {
		st.claims.remove(key)
	}
}

// A State is all that bears on a load of one key. Most keys that miss have the zero State.
type State[K comparable, V, F any] struct {
	Claim   *F
	Entry   *Entry[K, V] // expired or not
	Absence *Absence[K]  // the same
	Doubt   doubt.Doubt  // for a load that begins now
}

// Claim gives a load the claim on its key, in place of any other, if the key's state
// is as the caller has seen it. If not, it updates seen and returns false.
func (s *Store[K, V, F]) Claim(hash uint64, claim *F, seen *State[K, V, F]) bool {
	key := s.config.KeyOf(claim)
	st := s.lock(hash)
	defer st.mu.Unlock()
	now := State[K, V, F]{st.claims.get(*key), s.Lookup(hash, *key), s.LookupAbsence(hash, *key), s.doubtsOf(st, hash).Loaded}
	if now != *seen {
		*seen = now
		return false
	}
	if now.Claim != nil {
		s.revokeClaim(st, *key, Replaced)
	}
	if Storable(*key) {
		st.claims.put(key, claim)
	}
	return true
}

// Release ends the claim of a load that has no result.
func (s *Store[K, V, F]) Release(hash uint64, key K, claim *F) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	st.claims.release(key, claim)
}

// StoreLoaded ends a claim and, if it still held, makes e the entry for key. A nil
// e stands for a value that is not to be stored: the older one goes all the same.
func (s *Store[K, V, F]) StoreLoaded(hash uint64, key K, claim *F, e *Entry[K, V], now clock.Instant) Result[K, V] {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if !st.claims.release(key, claim) {
		return Result[K, V]{}
	}
	s.forgetAbsence(hash, key)
	if e == nil {
		return s.dropReloaded(st, hash, key, Replaced)
	}
	if st.turnOf(key) != nil {
		s.config.OnObsolete(claim, Replaced) // the Compute under way is the later write, and has not seen this value
		return Result[K, V]{}
	}
	return s.put(st, e, now)
}

// dropReloaded removes a value that a load found to be out of date. A Compute
// that has read it must not bring it back.
func (s *Store[K, V, F]) dropReloaded(st *stripe[K, F], hash uint64, key K, why Cause) Result[K, V] {
	r := s.drop(st, hash, key, why)
	if r.Resized {
		s.overtake(st, key, why)
	}
	return r
}
