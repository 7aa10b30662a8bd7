package segmented

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/segment"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestCompactGivesBackMemoryAndKeepsTheRate(t *testing.T) {
	skipLarge(t)
	for _, c := range []Config{
		{Capacity: 4000},
		{Capacity: 2000, FalsePositiveRate: 0.03, BucketSize: 2},
		{Capacity: 2000, FalsePositiveRate: 1e-7, BucketSize: 8},
	} {
		want := c.withDefaults()
		n := want.MaxCapacity
		// The oldest entries are the shortest, and the newest lose bits.
		for name, kept := range map[string][2]int{"oldest": {0, n / 10}, "newest": {n - n/10, n}, "few": {n - n/100, n}, "none": {n, n}} {
			t.Run(fmt.Sprintf("%+v %s", c, name), func(t *testing.T) {
				f, from, to := newFilter(t, c), kept[0], kept[1]
				addRange(t, f, 0, n)
				deleteRange(t, f, 0, from)
				deleteRange(t, f, to, n)
				before, compact := marshal(t, f), roundTrip(t, f.Compact())

				c.Capacity, c.MaxCapacity = max(c.Capacity, to-from), n
				if got, fresh := compact.Stats(), newFilter(t, c).Stats(); got.Len != to-from || got.Bytes > 3*fresh.Bytes {
					t.Errorf("got %+v; a fresh one: %+v", got, fresh)
				}
				wantRange(t, compact, from, to)
				addRange(t, compact, n, 2*n-(to-from))
				wantRateWithin(t, compact, want.FalsePositiveRate)
				deleteRange(t, compact, from, to)
				deleteRange(t, compact, n, 2*n-(to-from))
				wantEmpty(t, compact)
				if !bytes.Equal(marshal(t, f), before) {
					t.Error("the original changed")
				}
			})
		}
	}
}

func TestCompactGoesDownToTheFirstSize(t *testing.T) {
	f := newFilter(t, Config{Capacity: 70_000})
	addRange(t, f, 0, 300_000)
	deleteRange(t, f, 70_000, 300_000)
	compact := f.Compact()
	if got, first := compact.Stats(), f.Empty().Stats(); got.Slots != first.Slots {
		t.Errorf("got %+v, want the size of %+v", got, first)
	}
	merge(t, compact, f)
	for range 2 {
		deleteRange(t, compact, 0, 70_000)
	}
	wantEmpty(t, compact)
}

func TestCompactOfAFullFilterIsAnIndependentCopy(t *testing.T) {
	f, keys := crowded(t)
	before, compact := marshal(t, f), f.Compact()
	for _, f := range []*Filter{compact, f} {
		if !bytes.Equal(marshal(t, f), before) {
			t.Fatalf("it differs: %+v", f.Stats())
		}
		deleteRange(t, f, 0, keys)
		for range 5 {
			deleteRange(t, f, -3, 0)
		}
		wantEmpty(t, f)
	}
}

// A split copies such an entry to both halves, and a delete takes only one copy.
func TestCompactReunitesEntriesThatOutlivedTheirTails(t *testing.T) {
	skipLarge(t)
	const n = 600_000
	shape := segment.Shape{FingerprintBits: 16, BucketSize: 4, MaxDepth: 13, Buckets: 64, Roots: 1, MaxKicks: 500}
	f := filterOf(segment.NewDirectory(segment.NewLayout(shape), testseed.Seed(t)))
	addRange(t, f, 0, 50)
	addRange(t, f, 0, n)
	var kept []uint64
	for i, hash := range hashRange(0, n) {
		if i < 50 || i%100 == 0 {
			kept = append(kept, hash)
		} else {
			f.DeleteHash(hash)
		}
	}
	compact := roundTrip(t, f.Compact())
	if got, was := compact.Stats(), f.Stats(); got.Segments > was.Segments/32 || got.FalsePositiveRate > defaultRate {
		t.Errorf("from %+v to %+v", was, got)
	}
	addRange(t, compact, n, n+n/2)
	deleteRange(t, compact, n, n+n/2)
	compact = compact.Compact()
	deleteRange(t, compact, 0, 50)
	for _, hash := range kept {
		if !compact.ContainsHash(hash) || !compact.DeleteHash(hash) {
			t.Fatalf("hash %#x is lost", hash)
		}
	}
}

// Folding the copies of the oldest entries leaves a count for every fourth key that is kept.
func TestCompactAfterFarGrowthIsWithinThreeTimesAFreshFilter(t *testing.T) {
	skipLarge(t)
	const n = 900_000 // about 900 times the first segment
	shape := segment.Shape{FingerprintBits: 16, BucketSize: 4, MaxDepth: 10, Buckets: 256, Roots: 1, MaxKicks: 500}
	f := filterOf(segment.NewDirectory(segment.NewLayout(shape), testseed.Seed(t)))
	addRange(t, f, 0, n)
	for i := 0; i < n; i += 100 {
		deleteRange(t, f, i+1, i+100)
	}
	fresh := newFilter(t, Config{Capacity: n / 100, FingerprintBits: 16}).Stats()
	compact, merged := f.Compact(), f.Empty()
	merge(t, merged, compact)
	for name, f := range map[string]*Filter{"compact": compact, "restored": roundTrip(t, compact), "merged": merged} {
		if got := f.Stats(); got.Bytes > 3*fresh.Bytes || got.Repeated < n/1000 {
			t.Errorf("%s: got %+v; a fresh one: %+v", name, got, fresh)
		}
		wantRateWithin(t, f, defaultRate)
		addRange(t, f, n, n+n/10)
		for i := 0; i < n; i += 100 {
			wantRange(t, f, i, i+1)
			deleteRange(t, f, i, i+1)
		}
		deleteRange(t, f, n, n+n/10)
	}
}
