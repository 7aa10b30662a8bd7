package segment

// clone returns a copy of a live segment, which does not change meanwhile.
func (s *Segment) clone() *Segment {
	c := newSegment(s.layout, s.depth, newWords(len(s.words)))
	copy(c.words, s.words)
	for id := range s.stash.all {
		c.pushStash(id)
	}
	c.ledger = s.ledger
	c.copies = copies{}
	for id, n := range s.copies.all {
		c.copies.add(id, n)
	}
	return c
}

// absorb adds every copy that src holds to a segment that is not shared yet.
// moved gives each entry's fingerprint at the depth of s. If they do not all
// fit, absorb returns false and s is of no use.
func (s *Segment) absorb(src *Segment, moved func(entry) entry) bool {
	l := s.layout
	for at, fp := range src.occupied {
		if !s.absorbEntry(moved(l.entryAt(l.bucketOf(at), fp))) {
			return false
		}
	}
	for id := range src.stash.all {
		if !s.absorbEntry(moved(l.entryAt(id.bucket(), id.fp()))) {
			return false
		}
	}
	for id, n := range src.copies.all {
		s.copies.add(moved(l.entryAt(id.bucket(), id.fp())).id(), n)
	}
	s.net += src.net
	return -maxCount <= s.net && s.net <= maxCount
}

// absorbEntry stores an entry of any age. It is a copy only of an equal entry:
// one that is longer may not cover its key.
func (s *Segment) absorbEntry(e entry) bool {
	if !s.holds(e) || !s.stores(e.id()) {
		return s.store(e)
	}
	if s.layout.spent(e.fp) || !s.placeTwin(e) {
		s.copies.add(e.id(), 1)
	}
	return true
}
