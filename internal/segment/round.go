package segment

const (
	// RoundSize is the most hashes that a batch works on at once. A position
	// in a round fits a byte.
	RoundSize = 256

	// The fewest that repay the setting up of a round by the work that it
	// saves, and by its prefetching alone.
	minRound    = 16
	minFarRound = 4
)

// A filter of up to nearBytes stays in the processor's caches, where prefetching
// gains nothing. In one of 50 MB, it makes batches twice as fast.
const nearBytes = 4 << 20

// A round is some hashes of a batch, with the places where they belong. Knowing
// them all in advance lets their cache misses overlap.
type round struct {
	slot          [RoundSize]uint32 // in the directory
	first, second [RoundSize]uint32
	probe         [RoundSize]uint64 // the route below the root, with the tag as its low byte
}

// repaysRound reports whether n hashes are quicker in rounds than one by one.
func (d *Directory) repaysRound(n int, savesWork bool) bool {
	return n >= minRound && savesWork || n >= minFarRound && d.bytes > nearBytes
}

// load locates the hashes, and starts to bring their buckets from memory if
// the filter is large.
func (r *round) load(d *Directory, hashes []uint64) {
	l := d.Layout
	for i := r.locateVectors(d, hashes); i < len(hashes); i++ {
		k := Mix(hashes[i], d.Seed)
		r.slot[i] = uint32(k.Route(len(d.slots)))
		r.first[i], r.second[i] = l.bucketsOf(k)
		r.probe[i] = uint64(k)*uint64(l.Roots)&^0xff | uint64(max(uint8(k), 1))
	}
	if d.bytes > nearBytes {
		prefetchBuckets(r, d.slots, len(hashes), l.bucketWidth)
	}
}

// entry returns the entry of the i-th hash in s.
func (r *round) entry(i uint8, s *Segment) entry {
	return entry{r.first[i], r.second[i], s.layout.fingerprint(Key(r.probe[i]), r.probe[i]<<(s.depth&63))}
}
