package segment

import "math"

// SafeLoad returns the share of its slots that a segment is sure to fill. The
// figures are measured, a little under the load at the first refusal. A short
// search fails sooner, so it gets more slots for the same keys.
func (sh Shape) SafeLoad() float64 {
	var peak, shortfall float64
	switch sh.BucketSize {
	case 2:
		peak, shortfall = 0.86, 0.74
	case 4:
		peak, shortfall = 0.96, 0.40
	default:
		peak, shortfall = 0.985, 0.22
	}
	const decay = -0.5
	short := math.Pow(float64(sh.MaxKicks), decay) - math.Pow(DefaultMaxKicks, decay)
	return peak - shortfall*max(short, 0)
}

// BucketsFor returns the number of buckets in which keys distinct keys fit.
// The square root allows for the luck of a small table.
func (sh Shape) BucketsFor(keys float64) uint32 {
	slots := (keys + math.Sqrt(keys)) / sh.SafeLoad()
	return 2 * uint32(math.Ceil(slots/float64(2*sh.BucketSize)))
}

// BucketsInWholePages returns Buckets, raised to use all of the pages that the
// table would be given.
func (sh Shape) BucketsInWholePages() uint32 {
	if sh.SegmentBytes() < smallLimit {
		return sh.Buckets
	}
	pages := (8*uint64(sh.words()) + pageSize - 1) / pageSize
	return uint32((pages*pageSize-8*sh.spareWords())*8/sh.bucketBits()) &^ 1
}

// WorstRate returns the false-positive rate of a full segment that has split
// as often as it may. A split halves the entries and doubles the breadth of
// each, so every refill adds half of the first generation's rate.
func (sh Shape) WorstRate() float64 {
	return sh.rate(float64(sh.Slots()) * sh.SafeLoad() * (1 + float64(sh.MaxDepth)/2))
}

// worstBreadth is the total breadth of the entries at WorstRate.
func (l *Layout) worstBreadth() int64 { return int64(l.safeCount) * (2 + int64(l.MaxDepth)) / 2 }

// rate returns the chance that a lookup matches in a segment whose entries
// have the given total breadth.
func (sh Shape) rate(breadth float64) float64 {
	const tagsAgree = (254 + 2*2) / (256.0 * 256) // tags 0 and 1 are stored alike
	tailBits := int(sh.FingerprintBits) - TagBits - int(min(sh.MaxDepth, 1))
	return -math.Expm1(-2 * breadth / float64(sh.Buckets) * math.Ldexp(tagsAgree, -tailBits))
}

// An entry that outlives its tail is copied to both halves. With this many tail
// bits, such entries take 0.4% of the slots for each further doubling.
const enoughTailBits = 7

// NarrowestWidth returns the fewest fingerprint bits that MaxDepth allows.
func (sh Shape) NarrowestWidth() uint8 {
	if sh.MaxDepth == 0 {
		return MinFingerprintBits
	}
	return TagBits + min(sh.MaxDepth, enoughTailBits) + 1
}

// CopiedShare bounds the share of slots that entries with no tail waste after
// MaxDepth splits.
func (sh Shape) CopiedShare() float64 {
	if sh.MaxDepth <= enoughTailBits {
		return 0
	}
	return float64(sh.MaxDepth-enoughTailBits+1) / (2 << enoughTailBits)
}
