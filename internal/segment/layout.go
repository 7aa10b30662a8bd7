package segment

import (
	"fmt"
	"math"
)

// Limits of a Shape.
const (
	MinFingerprintBits = 8
	MaxFingerprintBits = 32
	MaxKicksLimit      = 1 << 16
	maxBuckets         = 1 << 28
	maxSegments        = 1 << 32
)

// TagBits is the width of a tag. Fewer would give too few second buckets to
// fill a table.
const TagBits = 8

// DefaultMaxKicks is enough to reach the loads that SafeLoad lists.
const DefaultMaxKicks = 500

// A Shape is what all the segments of a filter have in common. Snapshots store
// it field by field.
type Shape struct {
	FingerprintBits uint8
	BucketSize      uint8
	MaxDepth        uint8  // times that a root may be halved
	Buckets         uint32 // in each segment; even
	Roots           uint32 // segments before any split
	MaxKicks        uint32
}

// Validate reports a Shape that no segment can have.
func (sh Shape) Validate() error {
	switch {
	case sh.FingerprintBits < MinFingerprintBits || sh.FingerprintBits > MaxFingerprintBits:
		return fmt.Errorf("fingerprints of %d bits", sh.FingerprintBits)
	case sh.FingerprintBits < sh.NarrowestWidth():
		return fmt.Errorf("%d splits with fingerprints of %d bits", sh.MaxDepth, sh.FingerprintBits)
	case !ValidBucketSize(int(sh.BucketSize)):
		return fmt.Errorf("buckets of %d slots", sh.BucketSize)
	case sh.Buckets == 0 || sh.Buckets%2 != 0 || sh.Buckets > maxBuckets:
		return fmt.Errorf("segments of %d buckets", sh.Buckets)
	case sh.Roots == 0 || uint64(sh.Roots) > uint64(maxSegments)>>sh.MaxDepth:
		return fmt.Errorf("%d segments that split %d times", sh.Roots, sh.MaxDepth)
	case sh.MaxKicks == 0 || sh.MaxKicks > MaxKicksLimit:
		return fmt.Errorf("a search of %d kicks", sh.MaxKicks)
	case sh.SegmentBytes() > math.MaxInt32:
		return fmt.Errorf("segments of %d bytes", sh.SegmentBytes())
	}
	return nil
}

// ValidBucketSize reports whether a bucket can have n slots.
func ValidBucketSize(n int) bool { return n == 2 || n == 4 || n == 8 }

// Slots returns the number of slots in one segment.
func (sh Shape) Slots() uint64 { return uint64(sh.Buckets) * uint64(sh.BucketSize) }

func (sh Shape) bucketBits() uint64 { return uint64(sh.BucketSize) * uint64(sh.FingerprintBits) }

// SegmentBytes returns the size of one segment's buckets, in whole words.
func (sh Shape) SegmentBytes() uint64 { return (uint64(sh.Buckets)*sh.bucketBits() + 63) / 64 * 8 }

// A Layout is a Shape with the constants that its operations need.
type Layout struct {
	Shape
	lanes

	marker    uint32 // 1, or 0 in a filter that never splits
	fpShift   uint8  // from the top of a word to the bottom
	tailShift uint8  // the same for a tail, after a first shift of one
	tailBits  uint8  // with the marker
	packed    bool   // a bucket is not exactly one word

	bucketWidth uint64 // in bits
	groupBits   uint64 // width of a group
	groups      uint64 // groups in a bucket
	slotMask    uint64
	safeCount   int // entries that a segment is sure to take
	twinBudget  int // see Segment.addCopy
}

// NewLayout returns the Layout of a valid Shape.
func NewLayout(sh Shape) *Layout {
	width, perGroup := uint64(sh.FingerprintBits), uint64(sh.BucketSize)
	for perGroup*width > 64 {
		perGroup /= 2
	}
	l := &Layout{
		Shape:       sh,
		lanes:       newLanes(perGroup, width, sh.MaxDepth > 0),
		marker:      uint32(min(sh.MaxDepth, 1)),
		fpShift:     64 - sh.FingerprintBits,
		tailShift:   63 - (sh.FingerprintBits - TagBits),
		tailBits:    sh.FingerprintBits - TagBits,
		packed:      sh.bucketBits() != 64,
		bucketWidth: sh.bucketBits(),
		groupBits:   perGroup * width,
		groups:      uint64(sh.BucketSize) / perGroup,
		slotMask:    1<<width - 1,
		safeCount:   int(float64(sh.Slots()) * sh.SafeLoad()),
	}
	// While a segment fills, a new key matches by chance at half the final rate.
	l.twinBudget = 2 + int(0.6*sh.WorstRate()*float64(l.safeCount))
	return l
}

// words returns the length of a segment's table.
func (sh Shape) words() int { return int(sh.SegmentBytes()/8 + sh.spareWords()) }

// spareWords is 1 for a packed table, so that any group can be read as two words.
func (sh Shape) spareWords() uint64 {
	if sh.bucketBits() == 64 {
		return 0
	}
	return 1
}
