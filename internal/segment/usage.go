package segment

import (
	"math"
	"unsafe"
)

// Usage is a sum over live segments.
type Usage struct {
	Len      int64
	Segments int
	Slots    int
	Used     int // entries in slots
	Stashed  int
	Repeated int // entries that have counted copies
	Bytes    int
	Rate     float64 // expected false positives, weighted by share of the key space
}

// Measure adds s, or the segments that replaced it, to u.
func (s *Segment) Measure(u *Usage) {
	if halves := s.lockUnlessRetired(); halves != nil {
		halves[0].Measure(u)
		halves[1].Measure(u)
		return
	}
	own, stashed, repeated := s.ledger, s.stash.len(), len(s.copies.counts)
	s.mu.Unlock()

	l := s.layout
	u.Len += own.net
	u.Segments++
	u.Slots += int(l.Slots())
	u.Used += own.used - stashed
	u.Stashed += stashed
	u.Repeated += repeated
	u.Bytes += int(unsafe.Sizeof(*s)) + 8*cap(s.words) + own.copies.bytes()
	u.Rate += math.Ldexp(l.rate(float64(int64(own.used)+own.surplus))/float64(l.Roots), -int(s.depth))
}
