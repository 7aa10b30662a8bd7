package segment

import (
	"math/bits"
	"sync/atomic"
)

// A slot is a position in a segment's table, in bits from the start.
type slot uint64

const noSlot = ^slot(0)

func (l *Layout) firstSlot(bucket uint32) slot {
	return slot(uint64(bucket) * l.bucketWidth)
}

func (l *Layout) bucketOf(at slot) uint32 { return uint32(uint64(at) / l.bucketWidth) }

// lowestLane returns the slot of the lowest marked lane of a group.
func (l *Layout) lowestLane(group slot, marks uint64) slot {
	return group + slot(bits.TrailingZeros64(marks)+1) - slot(l.FingerprintBits)
}

// load returns the bits from at on: at least the rest of its group. A packed
// group can lie in two words, so a reader may see half of a slot that is being
// written. The slots beside it are unharmed.
func (l *Layout) load(s *Segment, at slot) uint64 {
	word := atomic.LoadUint64(&s.words[at/64]) >> (at % 64)
	if l.packed {
		word |= atomic.LoadUint64(&s.words[at/64+1]) << 1 << (63 - at%64)
	}
	return word
}

func (s *Segment) get(at slot) uint32 { return uint32(s.layout.load(s, at) & s.layout.slotMask) }

// flip inverts the given bits of a slot. The caller holds the lock.
func (s *Segment) flip(at slot, change uint32) {
	word := &s.words[at/64]
	atomic.StoreUint64(word, *word^uint64(change)<<(at%64))
	if rest := uint64(change) >> 1 >> (63 - at%64); rest != 0 {
		word = &s.words[at/64+1]
		atomic.StoreUint64(word, *word^rest)
	}
}

func (s *Segment) set(at slot, fp uint32) { s.flip(at, s.get(at)^fp) }

// fill writes fp to an empty slot of a segment that no reader can reach yet,
// which spares it the cost of an atomic store.
func (s *Segment) fill(at slot, fp uint32) {
	s.words[at/64] |= uint64(fp) << (at % 64)
	if s.layout.packed {
		s.words[at/64+1] |= uint64(fp) >> 1 >> (63 - at%64)
	}
}

// freeSlot returns an empty slot of the bucket, or noSlot.
func (s *Segment) freeSlot(bucket uint32) slot {
	l := s.layout
	at := l.firstSlot(bucket)
	for range l.groups {
		if marks := l.empty(l.load(s, at)); marks != 0 {
			return l.lowestLane(at, marks)
		}
		at += slot(l.groupBits)
	}
	return noSlot
}

// occupied yields each slot in use, with its fingerprint.
func (s *Segment) occupied(yield func(slot, uint32) bool) {
	l := s.layout
	for group, end := slot(0), l.firstSlot(l.Buckets); group < end; group += slot(l.groupBits) {
		word := l.load(s, group)
		for marks := l.nonzero(word); marks != 0; marks &= marks - 1 {
			lane := l.lowestLane(0, marks)
			if !yield(group+lane, uint32(word>>(lane&63)&l.slotMask)) {
				return
			}
		}
	}
}

// moreMarked picks the bucket with the greater mask of lanes, without a branch.
// Lanes fill from the low end, so of two masks of empty lanes the greater
// usually has more.
func moreMarked(first, second uint32, inFirst, inSecond uint64) (bucket uint32, marks uint64) {
	return first ^ (first^second)&uint32(below(inFirst, inSecond)), max(inFirst, inSecond)
}

// below returns all ones if x < y, and otherwise zero.
func below(x, y uint64) uint64 {
	_, borrow := bits.Sub64(x, y, 0)
	return -borrow
}
