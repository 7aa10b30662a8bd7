package segment

import "sync/atomic"

// This file spells out the usual writes where a bucket is one word, as it is by
// default. What they decline goes to the code for any layout. The caller holds
// the lock.

// addUnmatched stores e unless something covers it or the segment is nearly
// full, has a stash or is retired.
func (s *Segment) addUnmatched(e entry) bool {
	l, words := s.layout, s.words
	if s.used >= l.safeCount || s.atRate() || s.version.Load()&flagMask != 0 {
		return false
	}
	a, b, want := words[e.first], words[e.second], l.spread(e.fp)
	if l.anyPassed(l.compare(s, a, want) & l.compare(s, b, want)) {
		return false
	}
	if inFirst, inSecond := l.empty(a), l.empty(b); inFirst|inSecond != 0 {
		bucket, free := moreMarked(e.first, e.second, inFirst, inSecond)
		atomic.StoreUint64(&words[bucket], words[bucket]|l.lowBit(free&-free)*uint64(e.fp))
	} else if !s.kick(e) {
		return false
	}
	s.used++
	s.net++
	s.check()
	return true
}

// deleteLoneInWords is [Segment.deleteLone].
func (s *Segment) deleteLoneInWords(e entry) bool {
	if s.version.Load()&flagMask != 0 {
		return false
	}
	l, words := s.layout, s.words
	a, b, want, ignored := words[e.first], words[e.second], l.spread(e.fp), s.unevenTails()
	inFirst, inSecond := l.empty((a^want)&^ignored), l.empty((b^want)&^ignored)
	if all := inFirst | inSecond>>1; all == 0 || all&(all-1) != 0 {
		return false
	}
	bucket, mark := moreMarked(e.first, e.second, inFirst, inSecond)
	word, lane, fp := words[bucket], l.lowBit(mark), e.fp
	if ignored != 0 {
		lone := word & (lane * l.slotMask)
		if fp = uint32(lone * l.low >> (l.fpShift & 63)); !l.covers(fp, e.fp) { // by way of the top lane
			return false
		}
	}
	if s.repeated(e, fp) {
		return false
	}
	atomic.StoreUint64(&words[bucket], word^lane*uint64(fp))
	s.tally(fp, -1)
	s.net--
	s.check()
	return true
}

// moveOneOut is [Segment.moveChain] for a chain of one move.
func (s *Segment) moveOneOut(bucket uint32) slot {
	l, words := s.layout, s.words
	word := words[bucket]
	for at := slot(0); at < 64; at += slot(l.FingerprintBits) {
		fp := word >> at & l.slotMask
		other := &words[l.other(bucket, l.tag(uint32(fp)))]
		if free := l.empty(*other); free != 0 {
			atomic.StoreUint64(other, *other|l.lowBit(free&-free)*fp)
			s.announceErase()
			return l.firstSlot(bucket) + at
		}
	}
	return noSlot
}

// lowBit turns the high bits of lanes into their low bits.
func (l *Layout) lowBit(marks uint64) uint64 { return marks >> ((l.FingerprintBits - 1) & 63) }
