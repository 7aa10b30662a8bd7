package segment

import (
	"math"
	"reflect"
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
	u := usage{bytes: sizeOf[Directory]() + sizeOf[Layout]() + len(d.slots)*sizeOf[*Segment]()}
	for s := range d.Segments {
		s.eachLive(u.add)
	}
	return u.stats(d.Layout)
}

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }

// usage is a sum over live segments.
type usage struct {
	net      int64
	segments int
	used     int // entries in slots and stashes
	stashed  int
	repeated int // entries that have counted copies
	bytes    int
	rate     float64 // expected false positives, weighted by share of the key space
}

// add counts s, which does not change meanwhile.
func (u *usage) add(s *Segment) {
	u.net += s.net
	u.segments++
	u.used += s.used
	u.stashed += s.stash.len()
	u.repeated += s.copies.len()
	u.bytes += sizeOf[Segment]() + 8*cap(s.words) + s.copies.bytes()
	u.rate += s.layout.rate(float64(int64(s.used)+s.surplus)) / float64(s.shares)
}

func (u *usage) stats(l *Layout) Stats {
	slots := u.segments * int(l.Slots())
	return Stats{
		Len:               int(min(max(u.net, 0), math.MaxInt)),
		Slots:             slots,
		Segments:          u.segments,
		Bytes:             u.bytes,
		LoadFactor:        float64(u.used-u.stashed) / float64(slots),
		FalsePositiveRate: u.rate,
		FingerprintBits:   int(l.FingerprintBits),
		BucketSize:        int(l.BucketSize),
		Stashed:           u.stashed,
		Repeated:          u.repeated,
	}
}
