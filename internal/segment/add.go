package segment

import (
	"math/bits"
	"sync/atomic"
)

// An Outcome is the result of Add.
type Outcome uint8

// The outcomes. Only Added changes which keys are present.
const (
	Added   Outcome = iota
	Present         // the key may be there, and ifAbsent was set
	Full
	Split // the segment split to make room: add the key again
)

// Add stores one copy of k in s.
func (l *Layout) Add(s *Segment, k Key, ifAbsent bool) Outcome {
	first, second := l.bucketsOf(k)
	s.mu.Lock()
	if s.halves != nil {
		s.mu.Unlock()
		s = s.lock(k)
	}
	e := entry{first, second, l.fingerprint(k, s.rest(k))}
	outcome := Added
	if !l.addPlainly(s, e) {
		outcome = s.add(e, ifAbsent)
	}
	if outcome == Added {
		s.net++
	}
	s.check()
	s.mu.Unlock()
	return outcome
}

// addPlainly handles the usual case with buckets of one word: nothing matches
// e, and a slot is free.
func (l *Layout) addPlainly(s *Segment, e entry) bool {
	if l.packed || s.used >= l.safeCount || s.stashed() {
		return false
	}
	words := s.words
	a, b, want := words[e.first], words[e.second], l.spread(e.fp)
	if l.anyPassed(l.compare(s, a, want) & l.compare(s, b, want)) {
		return false
	}
	bucket, free := emptier(e.first, e.second, l.empty(a), l.empty(b))
	if free == 0 {
		return false
	}
	lane := free & -free >> ((l.FingerprintBits - 1) & 63)
	atomic.StoreUint64(&words[bucket], words[bucket]|lane*uint64(e.fp))
	s.used++
	return true
}

// emptier picks one of two buckets by their empty lanes, without a branch.
// Lanes fill from the low end, so the greater mask usually has more. Choosing
// it puts off the need to kick.
func emptier(first, second uint32, freeFirst, freeSecond uint64) (bucket uint32, free uint64) {
	_, useSecond := bits.Sub64(freeFirst, freeSecond, 0)
	return first ^ (first^second)&-uint32(useSecond), max(freeFirst, freeSecond)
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

// place puts e in a slot, moving other entries if it must. If it fails it has
// changed nothing.
func (s *Segment) place(e entry) bool {
	l := s.layout
	for group := slot(0); group < slot(l.bucketWidth); group += slot(l.groupBits) {
		a, b := l.load(s, l.firstSlot(e.first)+group), l.load(s, l.firstSlot(e.second)+group)
		if bucket, free := emptier(e.first, e.second, l.empty(a), l.empty(b)); free != 0 {
			s.flip(l.lowestLane(l.firstSlot(bucket)+group, free), e.fp)
			return true
		}
	}
	return s.kick(e)
}
