package segment

// Delete removes one copy of hash and reports whether there was one.
func (d *Directory) Delete(hash uint64) bool {
	s, k := d.locate(hash)
	return d.Layout.delete(s, k)
}

// delete takes the layout from its caller, so that its loads do not wait for s.
func (l *Layout) delete(s *Segment, k Key) (deleted bool) {
	if !l.packed {
		first, second := l.bucketsOf(k)
		e := entry{first, second, l.fingerprint(k, s.rest(k))}
		s.mu.Lock()
		deleted = s.deleteLoneInWords(e)
		s.mu.Unlock()
		if deleted {
			return true
		}
	}
	s.withLive(k, func(s *Segment) {
		e := s.entryOf(k)
		if deleted = l.packed && s.deleteLone(e) || s.deleteLongest(e); deleted {
			s.net--
		}
		s.check()
	})
	return deleted
}

// deleteLone handles the usual case: one slot is like e, and there is no stash
// or count to consult. No other key can rely on that slot, so readers need not
// be disturbed. Once tails differ in length, any with e's tag is like it.
func (s *Segment) deleteLone(e entry) bool {
	l := s.layout
	want, tails := l.spread(e.fp), s.unevenTails()
	var at slot
	var found, several uint64
	for group := slot(0); group < slot(l.bucketWidth); group += slot(l.groupBits) {
		inFirst := l.empty((l.load(s, l.firstSlot(e.first)+group) ^ want) &^ tails)
		inSecond := l.empty((l.load(s, l.firstSlot(e.second)+group) ^ want) &^ tails)
		if bucket, marks := moreMarked(e.first, e.second, inFirst, inSecond); marks != 0 {
			several |= found | min(inFirst, inSecond) | marks&(marks-1)
			at, found = l.lowestLane(l.firstSlot(bucket)+group, marks), marks
		}
	}
	if found == 0 || several != 0 || s.stashed() {
		return false
	}
	fp := uint32(l.load(s, at) & l.slotMask)
	if !l.covers(fp, e.fp) || s.repeated(e, fp) {
		return false
	}
	s.flip(at, fp)
	s.tally(fp, -1)
	return true
}

// unevenTails returns the tail bits of every lane, or none while all tails are whole.
func (s *Segment) unevenTails() uint64 {
	if s.surplus == 0 {
		return 0
	}
	return s.layout.spread(1<<(s.layout.tailBits&31) - 1)
}

// repeated reports whether the entry in e's buckets with this fingerprint has a count.
func (s *Segment) repeated(e entry, fp uint32) bool {
	return s.copies.size > 0 && s.copies.has(entry{e.first, e.second, fp})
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
