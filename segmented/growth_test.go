package segmented

import (
	"fmt"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

func TestRateHoldsAtEverySize(t *testing.T) {
	skipLarge(t)
	for _, c := range []Config{
		{Capacity: 20_000},
		{Capacity: 1000, MaxCapacity: 5_000_000},
		{Capacity: 3000, FalsePositiveRate: 0.03, BucketSize: 2},
		{Capacity: 3000, FalsePositiveRate: 1e-7, BucketSize: 8},
		{Capacity: 40_000, MaxCapacity: 41_000, FalsePositiveRate: 0.01},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			f, want := newFilter(t, c), c.withDefaults()
			added := 0
			for size := c.Capacity; added < want.MaxCapacity; size = min(3*size, want.MaxCapacity) {
				addRange(t, f, added, size)
				added = size
				wantRateWithin(t, f, want.FalsePositiveRate)
			}
			wantRange(t, f, 0, added)
			t.Logf("measured %.3g; %+v", measuredRate(f, 1_000_000), f.Stats())
		})
	}
}

func TestRateHoldsForEvenlySpacedHashes(t *testing.T) {
	const n = 64 * 1000
	for shift := range 46 {
		f, found := newFilter(t, Config{Capacity: n / 64}), 0
		for i := range uint64(n) {
			if err := f.AddHash(i << shift); err != nil {
				t.Fatal(err)
			}
		}
		for i := range uint64(n) {
			if f.ContainsHash((n + i) << shift) {
				found++
			}
		}
		wantRateNear(t, float64(found)/n, f.Stats().FalsePositiveRate, n)
	}
}

func TestRateHoldsUnderChurn(t *testing.T) {
	const n = 64 * 2000
	f := newFilter(t, Config{Capacity: n / 64})
	addRange(t, f, 0, n)
	// The oldest entries match the most, so keeping them is the worst case.
	for round := 1; round <= 6; round++ {
		deleteRange(t, f, round*n/2, (round+1)*n/2)
		addRange(t, f, (round+1)*n/2, (round+2)*n/2)
	}
	wantRange(t, f, 0, n/2)
	wantRateWithin(t, f, defaultRate)
}

func TestDeletesStaySafeAfterGrowth(t *testing.T) {
	// Narrow fingerprints make keys of different ages cover each other often.
	for _, c := range []Config{
		{Capacity: 5000, MaxCapacity: 40_000, FingerprintBits: 12},
		{Capacity: 1000, MaxCapacity: 64_000, FingerprintBits: 15, BucketSize: 8},
		{Capacity: 1000, MaxCapacity: 64_000, FingerprintBits: 27, BucketSize: 2},
	} {
		f, n := newFilter(t, c), c.MaxCapacity
		addRange(t, f, 0, n)
		deleteRange(t, f, n/2, n)
		wantRange(t, f, 0, n/2)
		addRange(t, f, n/2, n)
		deleteRange(t, f, 0, n/2)
		wantRange(t, f, n/2, n)
		deleteRange(t, f, n/2, n)
		if s := f.Stats(); s.Len != 0 || s.LoadFactor != 0 || s.FalsePositiveRate != 0 {
			t.Errorf("%+v: not empty: %+v", c, s)
		}
	}
}

// tinyDeepFilter outgrows its tails after a few thousand keys. New would give
// it larger segments.
func tinyDeepFilter() *Filter {
	l := segment.NewLayout(segment.Shape{FingerprintBits: 16, BucketSize: 4, MaxDepth: 12, Buckets: 8, Roots: 3, MaxKicks: 50})
	return filterOf(segment.NewDirectory(l, 1))
}

func TestEntriesThatOutliveTheirTailsAreKept(t *testing.T) {
	const n = 60_000
	f := tinyDeepFilter()
	for range 3 {
		addRange(t, f, 0, 50)
	}
	addRange(t, f, 50, n)
	if s := f.Stats(); s.Segments < 3<<9 {
		t.Fatalf("too few splits to spend a tail: %+v", s)
	}
	deleteRange(t, f, 0, 50)
	deleteRange(t, f, 0, n/2)
	wantRange(t, f, n/2, n)
	wantRange(t, f, 0, 50)
	if f.Len() != n/2+50 {
		t.Errorf("Len = %d, want %d", f.Len(), n/2+50)
	}
}

func TestMemoryIsBoundedByMaxCapacity(t *testing.T) {
	for _, c := range []Config{{Capacity: 1}, {Capacity: 7}, {Capacity: 2000}, {Capacity: 2000, MaxCapacity: 70_000}} {
		f, limit := newFilter(t, c), c.withDefaults().MaxCapacity
		if n := fill(f); n < limit {
			t.Errorf("%+v: refused key %d", c, n)
		}
		for i := range min(2*limit, 20_000) {
			_ = f.AddHash(hashOf(-i))
		}
		if s := f.Stats(); s.Bytes > 24_000+5*limit {
			t.Errorf("%+v: %+v", c, s)
		}
	}
}

func TestFarGrowthDoesNotMakeTinySegments(t *testing.T) {
	f := newFilter(t, Config{Capacity: 1, MaxCapacity: maxCapacityLimit})
	first := f.Stats()
	addRange(t, f, 0, 300_000)
	if s := f.Stats(); first.Bytes > 100_000 || s.Segments > 64 {
		t.Errorf("went from %+v to %+v", first, s)
	}
}

// craftedHashes returns hashes that all take the lowest route.
func craftedHashes(seed uint64, n int) (hashes []uint64) {
	for h := uint64(0); len(hashes) < n; h++ {
		if segment.Mix(h, seed).Route(1<<13) == 0 {
			hashes = append(hashes, h)
		}
	}
	return hashes
}

func TestCraftedKeysCannotInflateTheDirectory(t *testing.T) {
	f, hashes := tinyDeepFilter(), craftedHashes(1, 40)
	n, _ := f.AddHashBatch(hashes)
	if s := f.Stats(); s.Segments < 12 || s.Bytes > fixedBytes+500*s.Segments {
		t.Errorf("%+v", s)
	}
	// The directory stops short of the live segments, so it names retired ones.
	merged := f.Empty()
	merge(t, merged, f)
	for _, f := range []*Filter{roundTrip(t, f), f.Compact(), merged, f} {
		found := make([]bool, n)
		f.ContainsHashBatch(hashes[:n], found)
		for i, hash := range hashes[:n] {
			if !found[i] || !f.ContainsHash(hash) || !f.DeleteHash(hash) {
				t.Fatalf("hash %d is lost", hash)
			}
		}
	}
}
