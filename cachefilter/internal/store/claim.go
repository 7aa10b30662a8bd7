package store

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"

// Claim calls decide with the claim on key, or nil, while no write of key can
// run. If decide returns a claim, that replaces it. The key must be safe to keep.
func (s *Store[K, V, F]) Claim(hash uint64, key K, decide func(current *F) *F) {
	st := s.lock(hash)
	defer st.mu.Unlock()
	next := decide(st.claims[key])
	if next == nil || !Storable(key) {
		return
	}
	if st.claims == nil {
		st.claims = make(map[K]*F)
	}
	st.claims[key] = next
	st.manyClaims = st.manyClaims || len(st.claims) > fewClaims
}

// A map never shrinks, so one that has held more than this is not kept empty.
const fewClaims = 32

func (st *stripe[K, F]) unclaim(key K) {
	if delete(st.claims, key); st.manyClaims && len(st.claims) == 0 {
		st.claims, st.manyClaims = nil, false
	}
}

// release ends a claim, and reports whether it still held.
func (st *stripe[K, F]) release(key K, claim *F) bool {
	if st.claims[key] != claim {
		return false
	}
	st.unclaim(key)
	return true
}

// Release ends the claim of a load that has no result, and reports whether it still held.
func (s *Store[K, V, F]) Release(hash uint64, key K, claim *F) bool {
	st := s.lock(hash)
	defer st.mu.Unlock()
	return st.release(key, claim)
}

// StoreLoaded ends a claim and, if it still held, makes e the entry for key. A nil
// e stands for a value that is not to be stored: the older one goes all the same.
func (s *Store[K, V, F]) StoreLoaded(hash uint64, key K, claim *F, e *Entry[K, V], now clock.Instant) Result[K, V] {
	st := s.lock(hash)
	defer st.mu.Unlock()
	if !st.release(key, claim) {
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
