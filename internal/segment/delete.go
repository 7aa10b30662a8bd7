package segment

// Delete removes one copy of hash and reports whether there was one.
func (d *Directory) Delete(hash uint64) bool {
	s, k := d.locate(hash)
	s = s.lock(k)
	e := s.entryOf(k)
	deleted := s.deleteLone(e) || s.deleteLongest(e)
	if deleted {
		s.net--
	}
	s.check()
	s.mu.Unlock()
	return deleted
}

// deleteLone handles the usual case: one slot has e's tag, and there is no
// stash or count to consult. No other key can rely on that slot, so readers
// need not be disturbed.
func (s *Segment) deleteLone(e entry) bool {
	l := s.layout
	if l.groups > 1 || s.stashed() || len(s.copies.counts) > 0 {
		return false
	}
	first, second := l.firstSlot(e.first), l.firstSlot(e.second)
	want, tails := l.spread(e.fp), l.spread(1<<(l.tailBits&31)-1)
	inFirst, inSecond := l.empty((l.load(s, first)^want)&^tails), l.empty((l.load(s, second)^want)&^tails)
	marks := inFirst | inSecond
	if marks == 0 || marks&(marks-1)|inFirst&inSecond != 0 {
		return false
	}
	if inFirst == 0 {
		first = second
	}
	at := l.lowestLane(first, marks)
	fp := s.get(at)
	if !l.covers(fp, e.fp) {
		return false
	}
	s.flip(at, fp)
	s.tally(fp, -1)
	return true
}

// deleteLongest removes the most specific entry that covers e. If that was
// another key's, then e's own entry is a prefix of it and covers that key too.
// For a reader this is a move, so it changes the version.
func (s *Segment) deleteLongest(e entry) bool {
	m, n := s.longestMatch(e)
	if n == 0 {
		return false
	}
	if s.copies.take(m.id) {
		return true
	}
	s.announceErase()
	if m.at == noSlot {
		s.dropStash(m.stashAt)
	} else {
		s.set(m.at, 0)
	}
	s.tally(m.id.fp(), -1)
	if n > 1 && s.twins > 0 {
		s.twins--
	}
	s.drainStash()
	return true
}

// tally records that an entry of any age came (+1) or went (-1).
func (s *Segment) tally(fp uint32, sign int) {
	s.used += sign
	s.surplus += int64(sign) * int64(s.layout.breadth(fp)-1)
}
