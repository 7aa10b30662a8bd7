package segment

// Compact returns a copy of d in which halves that fit in one segment are one again.
func (d *Directory) Compact() *Directory { return d.copyWith(reunite).Directory(d.Layout, d.Seed) }

// reunite undoes a split if the entries fit, and otherwise joins the halves.
func reunite(low, high *Segment) *Segment {
	l := low.layout
	if low.halves == nil && high.halves == nil && low.used+high.used <= l.safeCount {
		s := newSegment(l, low.depth-1, newWords(l.words()))
		if s.absorb(low, s.lift(0, high)) && s.absorb(high, s.lift(1, low)) {
			return s
		}
	}
	return join(low, high)
}

// lift returns what brings the entries of one half up to the depth of s.
func (s *Segment) lift(half uint32, sibling *Segment) func(entry) entry {
	l := s.layout
	copiedEntries := s.depth >= l.tailBits-1 // only so deep can a split have met a spent tail
	return func(e entry) entry {
		if copiedEntries && sibling.sharesCopy(e) {
			e.fp = l.withTailSpent(e.fp)
		} else {
			e.fp = l.lengthen(e.fp, half)
		}
		return e
	}
}

// sharesCopy reports whether e, of the other half, and an entry of s look like
// the copies that a split makes of an entry with a spent tail. All such copies
// have the same two buckets, and would overflow them, so they become one entry
// again. It keeps a count, since they may be distinct keys after all.
//
// Where a delete took one copy, its sibling has gained a bit of tail on the way up.
func (s *Segment) sharesCopy(e entry) bool {
	l := s.layout
	spent := l.withTailSpent(e.fp)
	oneBit := l.breadth(spent) / 2
	has := func(fp uint32) bool { return s.stores(entry{e.first, e.second, fp}.id()) }
	if e.fp == spent {
		return has(spent) || has(spent-oneBit) || has(spent+oneBit)
	}
	return l.breadth(e.fp) == oneBit && has(spent)
}
