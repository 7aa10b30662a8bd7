package segmented

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// Config describes a filter. A zero field takes its default.
type Config struct {
	// Capacity is required. This many distinct keys fit without growing.
	// It is at most 2^36, or 2^28 on a 32-bit platform.
	Capacity int

	// MaxCapacity is the least that the filter can grow to hold. The default
	// is 64 times Capacity. Set it to Capacity for a fixed size, which takes
	// fewer bits a key. It is at most 2^42, or 2^28 on a 32-bit platform.
	MaxCapacity int

	// FalsePositiveRate holds at every size up to MaxCapacity. It is from 0.03
	// down to 1e-7, or to 1e-8 at a fixed size. The default is 0.001.
	FalsePositiveRate float64

	// BucketSize is 2, 4 or 8 slots. The default is 4. Larger buckets fill
	// further, and need a bit more in each fingerprint for the same rate.
	BucketSize int

	// FingerprintBits, from 8 to 32, sets the width of a slot directly, in
	// place of FalsePositiveRate. Under 16, the default is a fixed size.
	FingerprintBits int

	// MaxKicks bounds one insertion's search for room: the number of buckets
	// whose entries it tries to move. The default is 500 and the limit 65,536.
	// A filter with a lower bound takes more memory, so Capacity still fits.
	MaxKicks int

	// Seed selects the hash function. The default is random. Whoever knows
	// the seed can craft keys that fill one segment early.
	Seed uint64
}

const (
	defaultGrowth     = 64
	defaultRate       = 0.001
	defaultBucketSize = 4

	maxRate        = 0.03
	minGrowingRate = 1e-7
	minFixedRate   = 1e-8

	is64Bit          = bits.UintSize / 64
	capacityLimit    = 1 << (28 + 8*is64Bit)
	maxCapacityLimit = 1 << (28 + 14*is64Bit)
)

// withDefaults returns c with its zero fields filled in, apart from the seed.
func (c Config) withDefaults() Config {
	c.BucketSize = cmp.Or(c.BucketSize, defaultBucketSize)
	c.MaxKicks = cmp.Or(c.MaxKicks, segment.DefaultMaxKicks)
	growth := defaultGrowth
	if c.FingerprintBits == 0 {
		c.FalsePositiveRate = cmp.Or(c.FalsePositiveRate, defaultRate)
	} else if c.FingerprintBits < 16 {
		growth = 1
	}
	c.MaxCapacity = cmp.Or(c.MaxCapacity, min(c.Capacity, maxCapacityLimit/growth)*growth)
	return c
}

func (c Config) validate() error {
	minRate := minGrowingRate
	if c.MaxCapacity == c.Capacity {
		minRate = minFixedRate
	}
	switch rate, width := c.FalsePositiveRate, c.FingerprintBits; {
	case c.Capacity < 1 || c.Capacity > capacityLimit:
		return fmt.Errorf("segmented: Capacity is %d, want 1 to %d", c.Capacity, capacityLimit)
	case c.MaxCapacity < c.Capacity || c.MaxCapacity > maxCapacityLimit:
		return fmt.Errorf("segmented: MaxCapacity is %d, want Capacity (%d) to %d", c.MaxCapacity, c.Capacity, maxCapacityLimit)
	case !segment.ValidBucketSize(c.BucketSize):
		return fmt.Errorf("segmented: BucketSize is %d, want 2, 4 or 8", c.BucketSize)
	case c.MaxKicks < 1 || c.MaxKicks > segment.MaxKicksLimit:
		return fmt.Errorf("segmented: MaxKicks is %d, want 1 to %d", c.MaxKicks, segment.MaxKicksLimit)
	case width != 0 && rate != 0:
		return errors.New("segmented: set FalsePositiveRate or FingerprintBits, not both")
	case width != 0 && (width < segment.MinFingerprintBits || width > segment.MaxFingerprintBits):
		return fmt.Errorf("segmented: FingerprintBits is %d, want %d to %d", width, segment.MinFingerprintBits, segment.MaxFingerprintBits)
	case width == 0 && (math.IsNaN(rate) || rate < minRate || rate > maxRate):
		return fmt.Errorf("segmented: FalsePositiveRate is %g, want %g to %g (down to %g when MaxCapacity equals Capacity)",
			rate, minGrowingRate, maxRate, minFixedRate)
	}
	return nil
}
