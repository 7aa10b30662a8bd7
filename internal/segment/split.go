package segment

// split replaces s, which is locked, with its halves. Readers use s, which no
// longer changes, until it is retired.
func (s *Segment) split() { s.retire(s.halve()) }

// halve returns two segments of the same size as s, each with half of its keys.
// An entry keeps its slot, so nothing can fail.
func (s *Segment) halve() *[2]*Segment {
	if s.halves != nil {
		return s.halves
	}
	l := s.layout
	halves := new([2]*Segment)
	for i := range halves {
		halves[i] = newSegment(l, s.depth+1, newWords(l.words()))
		halves[i].twins, halves[i].rateGuarded = s.twins/2, s.rateGuarded
	}
	halves[0].net = s.net / 2
	halves[1].net = s.net - halves[0].net

	for at, fp := range s.occupied {
		next, from, to := l.shorten(fp)
		for _, half := range halves[from:to] {
			half.fill(at, next)
			half.tally(next, +1)
		}
	}
	for id := range s.stash.all {
		next, from, to := l.shorten(id.fp())
		for _, half := range halves[from:to] {
			if e := l.entryAt(id.bucket(), next); !half.place(e) {
				half.pushStash(e.id())
			}
			half.tally(next, +1)
		}
	}
	for id, n := range s.copies.all {
		next, from, to := l.shorten(id.fp())
		for _, half := range halves[from:to] {
			half.copies.add(l.entryAt(id.bucket(), next).id(), n)
		}
	}
	return halves
}

// shorten spends the first bit of fp's tail. It returns what is left, and the
// range of halves that get it: both, if there was no bit to spend.
func (l *Layout) shorten(fp uint32) (next, from, to uint32) {
	top := uint32(1) << ((l.tailBits - 1) & 31)
	mask := top<<1 - 1
	tail := fp & mask
	if tail == top {
		return fp, 0, 2
	}
	side := tail >> ((l.tailBits - 1) & 31)
	return fp&^mask | tail<<1&mask, side, side + 1
}

// lengthen undoes shorten for an entry of the given half. A tail that is whole
// gives up its last bit to make room.
func (l *Layout) lengthen(fp, half uint32) uint32 {
	mask := uint32(1)<<(l.tailBits&31) - 1
	return fp&^mask | (half<<(l.tailBits&31)|fp&mask)>>1 | fp&1
}

// withTailSpent returns fp with only the marker left of its tail.
func (l *Layout) withTailSpent(fp uint32) uint32 {
	return (fp>>(l.tailBits&31)<<1 | 1) << ((l.tailBits - 1) & 31)
}

func (l *Layout) spent(fp uint32) bool { return l.marker != 0 && fp == l.withTailSpent(fp) }

func (s *Segment) retire(halves *[2]*Segment) {
	s.halves = halves
	s.version.Or(flagRetired)
}
