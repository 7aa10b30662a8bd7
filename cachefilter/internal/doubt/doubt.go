// Package doubt remembers keys that changed a moment ago.
//
// Dropping a key's value at a change is not enough if an older value can still
// arrive afterwards: from a standby that is behind, from a caller who read it
// before the change, or from a store in which a failed write has yet to commit.
// So for a while after the change, whatever is stored for the key gets a short life.
//
// Keys are known by their hashes. A collision only shortens a value's life.
package doubt

import (
	"slices"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// CommitGrace is how long after it returned a failed write may still commit. A
// client that times out leaves its COMMIT on the way.
const CommitGrace = time.Minute

// MaxKeys is how many keys a cache or a guard keeps in doubt one by one. Beyond
// that it doubts all of them.
const MaxKeys = 1 << 18

// A Doubt says that a value which was read before Until must end by EndBy. The
// zero Doubt is none.
type Doubt struct{ Until, EndBy clock.Instant }

// Lasting returns the doubt that lasts for d, and ends values when it ends.
func Lasting(now clock.Instant, d time.Duration) Doubt {
	if d == 0 {
		return Doubt{}
	}
	return Doubt{now.Plus(d), now.Plus(d)}
}

// Limit returns when a value ends that would otherwise last until expires.
func (d Doubt) Limit(expires clock.Instant) clock.Instant {
	if d.Until == 0 {
		return expires
	}
	return min(expires, d.EndBy)
}

// A history has the doubts of one key. Each change has its own, since a value may
// be older than any of them, and must then end as the first demands.
type history []Doubt

// maxHistory bounds the doubts of a key that changes all the time. Later ones
// are merged, which ends values early.
const maxHistory = 16

func (h history) withoutPast(now clock.Instant) history {
	return slices.DeleteFunc(h, func(d Doubt) bool { return d.Until <= now })
}

func (h history) with(d Doubt, now clock.Instant) history {
	h = h.withoutPast(now)
	if n := len(h); n == maxHistory || n > 0 && h[n-1].EndBy == d.EndBy {
		h[n-1] = Doubt{max(h[n-1].Until, d.Until), min(h[n-1].EndBy, d.EndBy)}
		return h
	}
	return append(h, d)
}

// strictest returns whichever ends values first, of found and the doubts that last.
func (h history) strictest(found Doubt, now clock.Instant) Doubt {
	for _, d := range h {
		if now < d.Until && (found.Until == 0 || d.EndBy < found.EndBy) {
			found = d
		}
	}
	return found
}

// A Set has the doubts of many keys. The zero Set is empty. It is not safe for
// concurrent use.
type Set struct {
	byHash  map[uint64]history
	all     history
	last    clock.Instant // when every doubt is over
	pruneAt clock.Instant // 0 if the set is empty
}

// Empty reports whether there is nothing to find or to prune.
func (s *Set) Empty() bool { return s.pruneAt == 0 }

// Add puts one key in doubt, or every key if the set already has maxKeys others.
func (s *Set) Add(hash uint64, d Doubt, now clock.Instant, maxKeys int) {
	s.Prune(now)
	h, known := s.byHash[hash]
	if !known && len(s.byHash) >= maxKeys {
		s.AddAll(d, now)
		return
	}
	if s.byHash == nil {
		s.byHash = make(map[uint64]history)
	}
	s.byHash[hash] = h.with(d, now)
	s.extend(d)
}

// AddAll puts every key in doubt.
func (s *Set) AddAll(d Doubt, now clock.Instant) {
	s.all = s.all.with(d, now)
	s.extend(d)
}

func (s *Set) extend(d Doubt) {
	if s.last = max(s.last, d.Until); s.pruneAt == 0 || d.Until < s.pruneAt {
		s.pruneAt = d.Until
	}
}

// Find returns the doubt that limits a value which is read now.
func (s *Set) Find(hash uint64, now clock.Instant) Doubt {
	return s.byHash[hash].strictest(s.all.strictest(Doubt{}, now), now)
}

// Prune frees the doubts that are over, if that is due, and returns when it next is.
func (s *Set) Prune(now clock.Instant) clock.Instant {
	switch {
	case now >= s.last:
		*s = Set{}
		return clock.Never
	case now >= s.pruneAt:
		for hash, h := range s.byHash {
			if h = h.withoutPast(now); len(h) == 0 {
				delete(s.byHash, hash)
			} else {
				s.byHash[hash] = h
			}
		}
		s.pruneAt = s.last
	}
	return s.pruneAt
}
