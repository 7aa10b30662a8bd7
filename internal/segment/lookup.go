package segment

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// optimisticReads is how often a lookup tries before it takes the lock.
const optimisticReads = 4

// Contains reports whether a key may be present. The key is given as its hash,
// or else as bytes: one function serves both, since a second call costs 3%.
//
// Nothing here branches on the answer, which a processor cannot predict. The
// layout comes from d and not through the segment, so that its loads do not
// wait for the hash.
func (d *Directory) Contains(hash uint64, key []byte, hashed bool) bool {
	if !hashed {
		hash = xxhash.Sum64(key)
	}
	s, k := d.locate(hash)
	l := d.Layout
	if l.packed {
		return l.containsPacked(s, k)
	}
	first, tag := l.firstBucket(k), &d.tags[uint8(k)]
	version, words := s.version.Load(), s.words
	a, b := atomic.LoadUint64(&words[first]), atomic.LoadUint64(&words[l.mirror(first, tag.offset)])
	want := l.spread(tag.frame | uint32(s.rest(k)>>1>>(l.tailShift&63)))
	if s.undisturbed(version) {
		if s.depth == 0 {
			return l.anyPassed(l.isZero(a^want) & l.isZero(b^want))
		}
		return l.anyPassed(l.isPrefix(a, want) & l.isPrefix(b, want))
	}
	return s.containsSlow(k)
}

func (l *Layout) containsPacked(s *Segment, k Key) bool {
	first, second := l.bucketsOf(k)
	version := s.version.Load()
	verdict := l.searchGroups(s, first, second, l.spread(l.fingerprint(k, s.rest(k))))
	if s.undisturbed(version) {
		return l.anyPassed(verdict)
	}
	return s.containsSlow(k)
}

// undisturbed reports whether the buckets alone, read since version was, give
// the answer: it had no flag, and has not changed.
func (s *Segment) undisturbed(version uint64) bool { return s.version.Load()&^flagMask == version }

// compare gives the verdict on which lanes of a group of s cover want. Before
// the first split every tail is whole, and equality is enough.
func (l *Layout) compare(s *Segment, group, want uint64) uint64 {
	if s.depth == 0 {
		return l.isZero(group ^ want)
	}
	return l.isPrefix(group, want)
}

// searchGroups combines the verdicts of compare on two buckets of any size.
func (l *Layout) searchGroups(s *Segment, first, second uint32, want uint64) uint64 {
	verdict := ^uint64(0)
	a, b := l.firstSlot(first), l.firstSlot(second)
	for range l.groups {
		verdict &= l.compare(s, l.load(s, a), want) & l.compare(s, l.load(s, b), want)
		a += slot(l.groupBits)
		b += slot(l.groupBits)
	}
	return verdict
}

func (s *Segment) containsSlow(k Key) bool {
	for range optimisticReads {
		version := s.version.Load()
		if version&flagRetired != 0 {
			return s.halves[s.half(k)].containsSlow(k)
		}
		found := s.holds(s.entryOf(k))
		if s.version.Load() == version {
			return found
		}
	}
	return s.count(k) > 0
}

// holds reports whether a slot or the stash covers e.
func (s *Segment) holds(e entry) bool {
	l := s.layout
	return l.anyPassed(l.searchGroups(s, e.first, e.second, l.spread(e.fp))) || s.stashed() && s.stashHolds(e)
}

// A match is a stored entry that covers a key.
type match struct {
	id      entryID
	at      slot // noSlot for an entry in the stash
	stashAt int
}

// matchesOf yields the entries that cover e. The caller holds the lock.
func (s *Segment) matchesOf(e entry, yield func(match)) {
	l := s.layout
	for _, bucket := range [...]uint32{e.first, e.second} {
		at := l.firstSlot(bucket)
		for range l.BucketSize {
			if fp := s.get(at); l.covers(fp, e.fp) {
				yield(match{id: entry{e.first, e.second, fp}.id(), at: at})
			}
			at += slot(l.FingerprintBits)
		}
	}
	if !s.stashed() {
		return
	}
	for i := range s.stash {
		if id := s.stash.get(i); l.idCovers(id, e) {
			yield(match{id: id, at: noSlot, stashAt: i})
		}
	}
}

// longestMatch returns the most specific of the n entries that cover e.
func (s *Segment) longestMatch(e entry) (longest match, n int) {
	s.matchesOf(e, func(m match) {
		if n == 0 || s.layout.breadth(m.id.fp()) < s.layout.breadth(longest.id.fp()) {
			longest = m
		}
		n++
	})
	return longest, n
}

// Count returns the number of stored copies that may belong to hash.
func (d *Directory) Count(hash uint64) uint64 {
	s, k := d.locate(hash)
	return s.count(k)
}

func (s *Segment) count(k Key) (n uint64) {
	s.withLive(k, func(s *Segment) { n = s.copiesOf(s.entryOf(k)) })
	return n
}

// copiesOf counts the copies that cover e. The caller holds the lock.
func (s *Segment) copiesOf(e entry) (n uint64) {
	// Entries that cover one key differ in breadth unless they are equal, so
	// breadths tell whose copies have been counted.
	var counted uint32
	s.matchesOf(e, func(m match) {
		n++
		if breadth := s.layout.breadth(m.id.fp()); counted&breadth == 0 {
			counted |= breadth
			n += s.copies.get(m.id)
		}
	})
	return n
}
