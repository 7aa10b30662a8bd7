package segment

import "maps"

// clone returns a copy of a live segment, which does not change meanwhile.
func (s *Segment) clone() *Segment {
	c := newSegment(s.layout, s.depth, newWords(len(s.words)))
	copy(c.words, s.words)
	for id := range s.stash.all {
		c.pushStash(id)
	}
	c.ledger = s.ledger
	c.copies.counts = maps.Clone(s.copies.counts)
	return c
}

// absorb adds every copy that src holds to a segment that is not shared yet. src
// has the same keys to cover, or else is the given half of them. If they do not
// all fit, absorb returns false and s is of no use.
func (s *Segment) absorb(src *Segment, half uint32) bool {
	l := s.layout
	moved := func(bucket, fp uint32) entry {
		if src.depth > s.depth {
			fp = l.lengthen(fp, half)
		}
		return l.entryAt(bucket, fp)
	}
	for at, fp := range src.occupied {
		if !s.absorbEntry(moved(l.bucketOf(at), fp)) {
			return false
		}
	}
	for id := range src.stash.all {
		if !s.absorbEntry(moved(id.bucket(), id.fp())) {
			return false
		}
	}
	for id, n := range src.copies.counts {
		if s.copies.add(moved(id.bucket(), id.fp()).id(), n) > maxCount {
			return false
		}
	}
	s.net += src.net
	return -maxCount <= s.net && s.net <= maxCount
}

// absorbEntry stores an entry of any age. It is a copy only of an equal entry:
// one that is longer may not cover its key.
func (s *Segment) absorbEntry(e entry) bool {
	if s.holds(e) && s.stores(e.id()) {
		return s.placeTwin(e) || s.copies.add(e.id(), 1) <= maxCount
	}
	return s.store(e)
}
