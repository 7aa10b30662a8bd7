package segmented

import (
	"fmt"
	"math"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

const (
	// Keys in a segment. Larger segments fill more evenly, which saves
	// memory; smaller ones split sooner and spread writers over more locks.
	fixedSegmentKeys   = 1 << 17
	growingSegmentKeys = 1 << 15

	// A filter that may grow far starts with room for this many keys, so that
	// it does not end as millions of tiny segments.
	farGrowthStart = 1 << 14

	// maxSegmentBytes is above any segment that plan makes.
	maxSegmentBytes = 4 << 20
)

// plan turns a Config into the shape of its segments.
func plan(c Config) (segment.Shape, error) {
	c = c.withDefaults()
	if err := c.validate(); err != nil {
		return segment.Shape{}, err
	}
	sh := segment.Shape{BucketSize: uint8(c.BucketSize), MaxKicks: uint32(c.MaxKicks)}
	start, limit, perSegment := float64(c.Capacity), float64(c.MaxCapacity), float64(fixedSegmentKeys)
	if c.MaxCapacity > c.Capacity {
		start, perSegment = max(start, min(limit/defaultGrowth, farGrowthStart)), growingSegmentKeys
		for math.Ldexp(start, int(sh.MaxDepth)) < limit {
			sh.MaxDepth++
		}
		start = max(start, math.Ldexp(limit, -int(sh.MaxDepth))/(1-sh.CopiedShare()))
	}

	sh.Roots = uint32(math.Ceil(start / perSegment))
	sh.Buckets = bucketsFor(sh, start)
	var err error
	if sh.FingerprintBits, err = chooseWidth(sh, c); err == nil && sh.MaxDepth > 0 {
		sh = fillPages(sh, start)
	}
	if size := uint64(sh.Roots) * sh.SegmentBytes(); size > math.MaxInt {
		return sh, fmt.Errorf("segmented: Capacity is %d, which takes %d bytes: more than this platform can address", c.Capacity, size)
	}
	return sh, err
}

// bucketsFor sizes a segment for its share of the keys. Where keys are dealt
// among segments, it allows for five standard deviations of bad luck.
func bucketsFor(sh segment.Shape, keys float64) uint32 {
	share := keys / float64(sh.Roots)
	if sh.Roots > 1 || sh.MaxDepth > 0 {
		share += 5*math.Sqrt(share) + 8
	}
	return sh.BucketsFor(share)
}

func chooseWidth(sh segment.Shape, c Config) (uint8, error) {
	narrowest := sh.NarrowestWidth()
	if c.FingerprintBits != 0 {
		if c.FingerprintBits < int(narrowest) {
			return 0, fmt.Errorf("segmented: FingerprintBits is %d, want %d to %d to grow to a MaxCapacity of %d",
				c.FingerprintBits, narrowest, segment.MaxFingerprintBits, c.MaxCapacity)
		}
		return uint8(c.FingerprintBits), nil
	}

	// Keys that share all 64 bits of their Key match at any width.
	floor := math.Ldexp(float64(c.MaxCapacity), -63)
	for width := narrowest; width <= segment.MaxFingerprintBits; width++ {
		if width == 15 && sh.BucketSize == 4 {
			continue // one bit more makes a bucket a word, which is much faster
		}
		if sh.FingerprintBits = width; sh.WorstRate()+floor <= c.FalsePositiveRate {
			return width, nil
		}
	}
	return 0, fmt.Errorf("segmented: FalsePositiveRate is %g, want at least %.2g for this MaxCapacity and BucketSize",
		c.FalsePositiveRate, 1.05*(sh.WorstRate()+floor))
}

// fillPages enlarges segments to the whole pages that they would be given
// anyway, and then drops the roots that are no longer needed.
func fillPages(sh segment.Shape, keys float64) segment.Shape {
	sh.Buckets = sh.BucketsInWholePages()
	for fewer := sh; sh.Roots > 1; sh = fewer {
		if fewer.Roots--; bucketsFor(fewer, keys) > sh.Buckets {
			break
		}
	}
	return sh
}
