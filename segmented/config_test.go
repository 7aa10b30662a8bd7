package segmented

import (
	"math"
	"strings"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

func TestBadConfigNamesItsField(t *testing.T) {
	for _, tc := range []struct {
		field  string
		config Config
	}{
		{"Capacity", Config{}},
		{"Capacity", Config{Capacity: -1}},
		{"Capacity", Config{Capacity: math.MinInt}},
		{"Capacity", Config{Capacity: math.MaxInt}},
		{"Capacity", Config{Capacity: capacityLimit + 1}},
		{"MaxCapacity", Config{Capacity: 10, MaxCapacity: 9}},
		{"MaxCapacity", Config{Capacity: 10, MaxCapacity: math.MaxInt}},
		{"FalsePositiveRate", Config{Capacity: 10, FalsePositiveRate: math.NaN()}},
		{"FalsePositiveRate", Config{Capacity: 10, FalsePositiveRate: math.Inf(1)}},
		{"FalsePositiveRate", Config{Capacity: 10, FalsePositiveRate: -0.01}},
		{"FalsePositiveRate", Config{Capacity: 10, FalsePositiveRate: 0.031}},
		{"FalsePositiveRate", Config{Capacity: 10, FalsePositiveRate: 1e-8}},
		{"FalsePositiveRate", Config{Capacity: 10, MaxCapacity: 10, FalsePositiveRate: 9e-9}},
		{"not both", Config{Capacity: 10, FalsePositiveRate: 0.01, FingerprintBits: 16}},
		{"FingerprintBits", Config{Capacity: 10, FingerprintBits: 7}},
		{"FingerprintBits", Config{Capacity: 10, FingerprintBits: 33}},
		{"FingerprintBits", Config{Capacity: 10, MaxCapacity: 640, FingerprintBits: 8}},
		{"BucketSize", Config{Capacity: 10, BucketSize: 3}},
		{"MaxKicks", Config{Capacity: 10, MaxKicks: -1}},
		{"MaxKicks", Config{Capacity: 10, MaxKicks: math.MaxInt}},
	} {
		if f, err := New(tc.config); f != nil || err == nil || !strings.Contains(err.Error(), tc.field) {
			t.Errorf("New(%+v): error %v does not mention %s", tc.config, err, tc.field)
		}
	}
}

func TestDefaultBucketIsOneWord(t *testing.T) {
	for _, n := range []int{1, 1000, 1_000_000} {
		if s := newFilter(t, Config{Capacity: n}).Stats(); s.FingerprintBits != 16 || s.BucketSize != 4 {
			t.Errorf("Capacity %d: %+v", n, s)
		}
	}
}

// The largest filters cannot be allocated here, so this checks their plans.
func TestLargestPlansAreNotTruncated(t *testing.T) {
	for _, c := range []Config{
		fixed(capacityLimit),
		{Capacity: capacityLimit},
		{Capacity: capacityLimit / 8, MaxCapacity: capacityLimit / 8, FingerprintBits: 32, BucketSize: 2, MaxKicks: 1},
		{Capacity: 1, MaxCapacity: maxCapacityLimit},
	} {
		sh, err := plan(c)
		if err != nil || sh.Validate() != nil || sh.SegmentBytes() > maxSegmentBytes {
			t.Fatalf("%+v: plan %+v, %v, %v", c, sh, err, sh.Validate())
		}
		first := float64(sh.Roots) * float64(sh.Slots()) * sh.SafeLoad()
		if first < float64(c.Capacity) || math.Ldexp(first, int(sh.MaxDepth)) < float64(c.withDefaults().MaxCapacity) {
			t.Errorf("%+v: plan %+v is too small", c, sh)
		}
	}
	if last := segment.Key(math.MaxUint64).Route(math.MaxInt); last != math.MaxInt-1 {
		t.Errorf("the last key routes to %d", last)
	}
}

func TestFilterBeyondTheAddressSpaceIsRefused(t *testing.T) {
	_, err := plan(Config{Capacity: 1 << 28, MaxCapacity: 1 << 28, FingerprintBits: 32, BucketSize: 2, MaxKicks: 1})
	if (err == nil) != (is64Bit == 1) {
		t.Errorf("7 GB: %v", err)
	}
}
