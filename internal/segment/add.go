package segment

// An Outcome is the result of Add.
type Outcome uint8

// The outcomes. Only Added changes which keys are present.
const (
	Added   Outcome = iota
	Present         // the key may be there, and ifAbsent was set
	Full
	Split // the segment split to make room: call AfterSplit, and add the key again
)

// Add stores one copy of hash.
func (d *Directory) Add(hash uint64, ifAbsent bool) (outcome Outcome) {
	s, k := d.locate(hash)
	if l := d.Layout; !l.packed {
		first, second := l.bucketsOf(k)
		e := entry{first, second, l.fingerprint(k, s.rest(k))}
		s.mu.Lock()
		added := s.addUnmatched(e)
		s.mu.Unlock()
		if added {
			return Added
		}
	}
	s.withLive(k, func(s *Segment) {
		outcome = s.add(s.entryOf(k), ifAbsent)
		s.check()
	})
	return outcome
}

func (s *Segment) add(e entry, ifAbsent bool) Outcome {
	if s.holds(e) {
		if ifAbsent {
			return Present
		}
		s.addCopy(e)
		s.net++
		return Added
	}
	switch {
	case s.atRate():
		return Full
	case s.store(e):
		s.net++
		return Added
	case s.depth == s.layout.MaxDepth:
		return Full
	}
	s.split()
	return Split
}

// mayGrow reports whether s should take another entry. Splitting at the safe
// load, rather than at the first failure, spares the longest searches and keeps
// the rate predictable.
func (s *Segment) mayGrow() bool { return s.used < s.layout.safeCount || s.depth == s.layout.MaxDepth }

// store puts an entry of any age in a slot or the stash.
func (s *Segment) store(e entry) bool {
	if !s.mayGrow() || !s.place(e) && !s.pushStash(e.id()) {
		return false
	}
	s.tally(e.fp, +1)
	return true
}

// addCopy stores an entry that another already covers. Distinct keys collide
// at a known rate, and that many twins get slots, which are far smaller than
// counts. The rest are counted, so that repeats cannot crowd out other keys.
func (s *Segment) addCopy(e entry) {
	if longest, n := s.longestMatch(e); n > 1 || !s.placeTwin(e) {
		s.copies.add(longest.id, 1)
	}
}

func (s *Segment) placeTwin(e entry) bool {
	if int(s.twins) >= s.layout.twinBudget || !s.mayGrow() || !s.place(e) {
		return false
	}
	s.twins++
	s.tally(e.fp, +1)
	return true
}

// place puts e in a slot of the emptier bucket, which puts off the need to kick,
// and moves other entries if it must. If it fails it has changed nothing.
func (s *Segment) place(e entry) bool {
	l := s.layout
	for group := slot(0); group < slot(l.bucketWidth); group += slot(l.groupBits) {
		a, b := l.load(s, l.firstSlot(e.first)+group), l.load(s, l.firstSlot(e.second)+group)
		if bucket, free := moreMarked(e.first, e.second, l.empty(a), l.empty(b)); free != 0 {
			s.flip(l.lowestLane(l.firstSlot(bucket)+group, free), e.fp)
			return true
		}
	}
	return s.kick(e)
}
