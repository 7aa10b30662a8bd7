package segment

import (
	"math"
	"unsafe"
)

// Stats converts to segmented.Stats, which documents the fields.
type Stats struct {
	Len, Slots, Segments, Bytes   int
	LoadFactor, FalsePositiveRate float64
	FingerprintBits, BucketSize   int
	Stashed, Repeated             int
}

// Stats returns the state of d, locking one segment at a time.
func (d *Directory) Stats() Stats {
	u := d.Measure()
	return Stats{
		Len:               int(min(max(u.Len, 0), math.MaxInt)),
		Slots:             u.Slots,
		Segments:          u.Segments,
		Bytes:             u.Bytes,
		LoadFactor:        float64(u.Used) / float64(u.Slots),
		FalsePositiveRate: u.Rate,
		FingerprintBits:   int(d.Layout.FingerprintBits),
		BucketSize:        int(d.Layout.BucketSize),
		Stashed:           u.Stashed,
		Repeated:          u.Repeated,
	}
}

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

// Measure returns the usage of d and its segments, locking one at a time.
func (d *Directory) Measure() Usage {
	u := Usage{Bytes: int(unsafe.Sizeof(*d)+unsafe.Sizeof(*d.Layout)) + len(d.slots)*int(unsafe.Sizeof(d))}
	for s := range d.Segments {
		s.measure(&u)
	}
	return u
}

// measure adds s, or the segments that replaced it, to u.
func (s *Segment) measure(u *Usage) {
	if halves := s.lockUnlessRetired(); halves != nil {
		halves[0].measure(u)
		halves[1].measure(u)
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
