package segment

import "math/bits"

// Odd multipliers with well-spread bits. They are part of the snapshot format.
const (
	factorA = 0x9e3779b97f4a7c15
	factorB = 0x94d049bb133111eb
)

// A Key is a hash mixed with a filter's seed. Its high bits choose a segment
// and go on into the tail, its low byte is the tag, and a second mixing of the
// whole chooses the first bucket.
type Key uint64

// Mix makes a Key. It accepts weak hashes, such as ids that are evenly spaced.
// Without the second multiplication, those have many times the false positives.
func Mix(hash, seed uint64) Key {
	hi, lo := bits.Mul64(hash^seed, factorA)
	return Key((hi ^ lo) * factorB)
}

// Route returns which of n equal shares of the key space holds k. Doubling n
// divides each share in two.
func (k Key) Route(n int) uint64 {
	share, _ := bits.Mul64(uint64(k), uint64(n))
	return share
}

// rest returns the routing bits of k that lie below s.
func (s *Segment) rest(k Key) uint64 { return uint64(k) * s.shares }

// half returns the side that k takes when s splits.
func (s *Segment) half(k Key) uint64 { return s.rest(k) >> 63 }

// bucketsOf returns the two buckets of k.
func (l *Layout) bucketsOf(k Key) (first, second uint32) {
	first = l.firstBucket(k)
	return first, l.other(first, uint8(k))
}

func (l *Layout) firstBucket(k Key) uint32 { return scale(uint32(uint64(k)*factorA>>32), l.Buckets) }

// scale maps x evenly onto [0, n), by its high bits.
func scale(x, n uint32) uint32 { return uint32(uint64(x) * uint64(n) >> 32) }

// byTag holds what depends on a key's low byte alone.
var byTag = func() (t struct {
	stored [1 << TagBits]uint64 // the tag at the top of a word; 0 becomes 1, since a zero slot is empty
	offset [1 << TagBits]uint32 // before scaling
},
) {
	for i := range t.stored {
		// Evenly spaced offsets would confine a search to a narrow band, hence the square.
		tag := uint64(max(i, 1))
		t.stored[i], t.offset[i] = tag<<(64-TagBits), uint32(tag*tag*factorB>>32)
	}
	return t
}()

// other returns the second bucket of an entry, given either one.
func (l *Layout) other(bucket uint32, tag uint8) uint32 { return l.mirror(bucket, l.offsetOf(tag)) }

// mirror returns (offset - bucket) mod Buckets, which is its own inverse at any size.
func (l *Layout) mirror(bucket, offset uint32) uint32 {
	d := offset - bucket
	return d + l.Buckets&uint32(int32(d)>>31)
}

// offsetOf is odd, and Buckets even, so that a key's two buckets differ.
func (l *Layout) offsetOf(tag uint8) uint32 { return scale(byTag.offset[tag], l.Buckets) | 1 }

// fingerprint joins k's tag to as much of the rest of its route as fits.
func (l *Layout) fingerprint(k Key, rest uint64) uint32 {
	return uint32((byTag.stored[uint8(k)]|rest>>TagBits)>>(l.fpShift&63)) | l.marker
}

func (l *Layout) tag(fp uint32) uint8 { return uint8(fp >> (l.tailBits & 31)) }

// breadth returns how many full fingerprints fp stands for: 1 when it is new,
// and twice as many for each bit that its tail has lost.
func (l *Layout) breadth(fp uint32) uint32 {
	if l.marker == 0 {
		return 1
	}
	return fp & -fp
}

// covers reports whether the stored fingerprint is a prefix of the full one.
func (l *Layout) covers(stored, full uint32) bool {
	return l.tag(stored) != 0 && stored^full < l.breadth(stored)<<l.marker
}

// An entry is a fingerprint and its two buckets.
type entry struct{ first, second, fp uint32 }

func (s *Segment) entryOf(k Key) entry {
	first, second := s.layout.bucketsOf(k)
	return entry{first, second, s.layout.fingerprint(k, s.rest(k))}
}

func (l *Layout) entryAt(bucket, fp uint32) entry {
	return entry{bucket, l.other(bucket, l.tag(fp)), fp}
}

// An entryID names an entry whichever bucket it is in. It is never zero.
//
//	| lower bucket (32) | fingerprint (32) |
type entryID uint64

func (e entry) id() entryID { return entryID(min(e.first, e.second))<<32 | entryID(e.fp) }

func (id entryID) bucket() uint32 { return uint32(id >> 32) }
func (id entryID) fp() uint32     { return uint32(id) }
