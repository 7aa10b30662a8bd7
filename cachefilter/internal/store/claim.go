package store

import (
	"maps"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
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
	c.remove(*key)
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

func (c *claims[K, F]) keys() []K {
	keys := slices.Collect(maps.Keys(c.others))
	if c.first != nil {
		keys = append(keys, *c.firstKey)
	}
	return keys
}

// Claim calls decide with the claim on key, or nil, while no write of key can
// run. If decide returns a claim, that replaces it.
func (s *Store[K, V, F]) Claim(hash uint64, key K, decide func(current *F) *F) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if next := decide(st.claims.get(key)); next != nil && Storable(key) {
		st.claims.put(s.keyOfClaim(next), next)
		s.values(hash).Load().expectInsert(hash)
	}
}

// Release ends the claim of a load that has no result, and reports whether it still held.
func (s *Store[K, V, F]) Release(hash uint64, key K, claim *F) bool {
	st := s.lock(hash)
	defer st.mu.Unlock()
	return st.claims.release(key, claim)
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
		return Result[K, V]{} // the Compute under way is the later write, and has not seen this value
	}
	return s.put(st, e, now)
}

// dropReloaded removes a value that a load found to be out of date. A Compute
// that has read it must not bring it back.
func (s *Store[K, V, F]) dropReloaded(st *stripe[K, F], hash uint64, key K, why Cause) Result[K, V] {
	r := s.drop(st, hash, key, why)
	if r.Resized {
		st.overtake(key, why)
	}
	return r
}
