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
//
// The usual case is spelled out here: buckets of one word, nothing that matches
// the key, and a free slot.
func (d *Directory) Add(hash uint64, ifAbsent bool) Outcome {
	s, k := d.locate(hash)
	l := d.Layout
	first, second := l.bucketsOf(k)
	fp := l.fingerprint(k, s.rest(k))
	s.mu.Lock()
	if !l.packed && s.used < l.safeCount && s.version.Load()&flagMask == 0 {
		words, want := s.words, l.spread(fp)
		a, b := words[first], words[second]
		bucket, free := moreMarked(first, second, l.empty(a), l.empty(b))
		if free != 0 && !l.anyPassed(l.compare(s, a, want)&l.compare(s, b, want)) {
			lane := free & -free >> ((l.FingerprintBits - 1) & 63)
			publish(&words[bucket], words[bucket]|lane*uint64(fp))
			s.used++
			s.net++
			s.check()
			s.mu.Unlock()
			return Added
		}
	}
	s = s.follow(k)
	outcome := s.add(s.entryOf(k), ifAbsent)
	if outcome == Added {
		s.net++
	}
	s.check()
	s.mu.Unlock()
	return outcome
}

func (s *Segment) add(e entry, ifAbsent bool) Outcome {
	if s.holds(e) {
		if ifAbsent {
			return Present
		}
		s.addCopy(e)
		return Added
	}
	// Splitting at the safe load, rather than at the first failure, spares
	// the longest searches and keeps the rate predictable.
	canSplit := s.depth < s.layout.MaxDepth
	if (!canSplit || s.used < s.layout.safeCount) && (s.place(e) || s.pushStash(e.id())) {
		s.used++
		return Added
	}
	if !canSplit {
		return Full
	}
	s.split()
	return Split
}

// addCopy stores an entry that another already covers. Distinct keys collide
// at a known rate, and that many twins get slots, which are far smaller than
// counts. The rest are counted, so that repeats cannot crowd out other keys.
func (s *Segment) addCopy(e entry) {
	longest, n := s.longestMatch(e)
	if n == 1 && s.twins < s.layout.twinBudget && s.place(e) {
		s.twins++
		s.used++
		return
	}
	s.copies.add(longest.id, 1)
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
