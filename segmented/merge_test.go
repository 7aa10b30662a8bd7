package segmented

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func merge(tb testing.TB, f, other *Filter) {
	tb.Helper()
	if err := f.Merge(other); err != nil {
		tb.Fatal(err)
	}
}

// part returns a filter that merges with f and holds a range of keys.
func part(tb testing.TB, f *Filter, from, to int) *Filter {
	tb.Helper()
	p := f.Empty()
	addRange(tb, p, from, to)
	return p
}

func wantEmpty(tb testing.TB, f *Filter) {
	tb.Helper()
	if s := f.Stats(); s.Len != 0 || s.LoadFactor != 0 || s.Stashed != 0 || s.Repeated != 0 {
		tb.Errorf("not empty: %+v", s)
	}
}

func TestEmptyIsTheFilterAsItWasMade(t *testing.T) {
	f := newFilter(t, Config{Capacity: 1000})
	fresh := marshal(t, f)
	addRange(t, f, 0, 5000)
	if !bytes.Equal(marshal(t, f.Empty()), fresh) || !bytes.Equal(marshal(t, roundTrip(t, f).Empty()), fresh) || f.Len() != 5000 {
		t.Errorf("Empty gave %+v, and left %+v", f.Empty().Stats(), f.Stats())
	}
}

func TestMergeKeepsEveryCopyHoweverTheTwoGrew(t *testing.T) {
	for _, c := range []Config{
		{Capacity: 1000},
		{Capacity: 1000, MaxCapacity: 64_000, FingerprintBits: 15, BucketSize: 8},
		{Capacity: 1000, FalsePositiveRate: 1e-6, BucketSize: 2},
		{Capacity: 40_000},
		{Capacity: 12_000, FingerprintBits: 8},
	} {
		for _, sizes := range [][2]int{{0, 0}, {0, 5000}, {5000, 0}, {400, 500}, {1000, 1000}, {300, 9000}, {9000, 300}, {4000, 5000}} {
			t.Run(fmt.Sprintf("%+v%v", c, sizes), func(t *testing.T) {
				// The two share some keys, and each repeats some of its own.
				mine, shared, all := sizes[0], min(sizes[0], sizes[1])/10, sizes[0]+sizes[1]
				f := newFilter(t, c)
				addRange(t, f, 0, mine)
				addRange(t, f, 0, shared)
				other := part(t, f, mine, all)
				for range 2 {
					addRange(t, other, 0, shared)
				}
				before, sum := marshal(t, other), f.Stats().FalsePositiveRate+other.Stats().FalsePositiveRate

				merge(t, f, other)
				if s := f.Stats(); s.Len != all+3*shared || s.FalsePositiveRate > 1.02*sum {
					t.Errorf("want %d keys and a rate of %.3g: %+v", all+3*shared, sum, s)
				}
				for _, f := range []*Filter{roundTrip(t, f), f} {
					wantRange(t, f, 0, all)
					deleteRange(t, f, 0, all)
					for range 3 {
						wantRange(t, f, 0, shared)
						deleteRange(t, f, 0, shared)
					}
					wantEmpty(t, f)
				}
				if !bytes.Equal(marshal(t, other), before) {
					t.Error("the argument changed")
				}
			})
		}
	}
}

func TestPartsWithTheCapacityOfTheWholeCostNothing(t *testing.T) {
	skipLarge(t)
	const n, parts = 200_000, 8
	for _, c := range []Config{fixed(n), {Capacity: n}} {
		f := newFilter(t, c)
		for i := range parts {
			merge(t, f, roundTrip(t, part(t, f, i*n/parts, (i+1)*n/parts)))
		}
		wantRange(t, f, 0, n)
		if got, want := f.Stats(), part(t, f, 0, n).Stats(); got != want {
			t.Errorf("merged: %+v; built at once: %+v", got, want)
		}
	}
}

func TestMergeWithItselfDoublesTheCopiesAndNotTheSlots(t *testing.T) {
	const n = 5000
	for _, c := range []Config{fixed(n), {Capacity: n / 8}} {
		f := newFilter(t, c)
		addRange(t, f, 0, n)
		segments := f.Stats().Segments
		merge(t, f, f)
		merge(t, f, f)
		if s := f.Stats(); s.Len != 4*n || s.Segments != segments {
			t.Errorf("from %d segments to %+v", segments, s)
		}
		for range 4 {
			wantRange(t, f, 0, n)
			deleteRange(t, f, 0, n)
		}
		wantEmpty(t, f)
	}
}

func TestMergeRefusesBeforeACountOverflows(t *testing.T) {
	f := newFilter(t, Config{Capacity: 10})
	addRange(t, f, 0, 3)
	for range 100 {
		if err := f.Merge(f); errors.Is(err, ErrFull) {
			wantRange(t, roundTrip(t, f), 0, 3)
			return
		}
	}
	t.Errorf("2^100 copies were accepted: %+v", f.Stats())
}

func TestRefusedMergeNamesItsCauseAndChangesNothing(t *testing.T) {
	for _, tc := range []struct {
		cause  string
		full   bool
		config Config
		keys   int
		other  func(f *Filter) *Filter
	}{
		{"nil", false, fixed(100), 50, func(*Filter) *Filter { return nil }},
		{"zero value", false, fixed(100), 50, func(*Filter) *Filter { return new(Filter) }},
		{"seed", false, fixed(100), 50, func(f *Filter) *Filter {
			return newFilter(t, Config{Capacity: 100, MaxCapacity: 100, Seed: f.dir.Load().Seed + 2})
		}},
		{"layout", false, fixed(100), 50, func(*Filter) *Filter { return newFilter(t, fixed(200)) }},
		{"MaxCapacity", true, fixed(300_000), 160_000, func(f *Filter) *Filter { return part(t, f, -160_000, 0) }},
		{"MaxCapacity", true, fixed(10_000), 5100, func(f *Filter) *Filter { return part(t, f, -5100, 0) }}, // they would just fit
		{"MaxCapacity", true, Config{Capacity: 1000, MaxCapacity: 4000}, 4000, func(f *Filter) *Filter { return part(t, f, -4000, 0) }},
		{"false-positive rate", true, Config{Capacity: 1000}, 16_000, func(f *Filter) *Filter { return part(t, f, -16_000, 0) }},
	} {
		f := newFilter(t, tc.config)
		addRange(t, f, 0, tc.keys)
		before := marshal(t, f)
		err := f.Merge(tc.other(f))
		if err == nil || !strings.Contains(err.Error(), tc.cause) || errors.Is(err, ErrFull) != tc.full {
			t.Errorf("error is %v, want one about %s", err, tc.cause)
		}
		if !bytes.Equal(marshal(t, f), before) {
			t.Errorf("%s: the filter changed", tc.cause)
		}
		deleteRange(t, f, 0, tc.keys)
	}
}

func TestOverfilledFilterMergesWithAnEmptyOne(t *testing.T) {
	f, keys := crowded(t)
	into := f.Empty()
	merge(t, into, f)
	merge(t, f, f.Empty())
	deleteRange(t, into, 0, keys)
	deleteRange(t, f, 0, keys)
}

func TestRateHoldsAsAMergedFilterGrows(t *testing.T) {
	skipLarge(t)
	const capacity = 10_000
	f := newFilter(t, Config{Capacity: capacity})
	addRange(t, f, -4*capacity, -2*capacity)
	merge(t, f, part(t, f, -2*capacity, 0))
	for name, f := range map[string]*Filter{"restored": roundTrip(t, f), "compacted": f.Compact(), "merged": f} {
		n := fill(f)
		if s := f.Stats(); s.FalsePositiveRate > defaultRate || s.FalsePositiveRate < 0.85*defaultRate {
			t.Errorf("%s: refused key %d: %+v", name, n, s)
		}
		deleteRange(t, f, -4*capacity, 0)
		addRange(t, f, n, n+4*capacity) // the deletes have made room in the rate
	}
}

// Tiny segments differ widely in their rates, and none may be held to the mean.
func TestFilterThatWasNeverMergedReachesMaxCapacityAfterReadOrCompact(t *testing.T) {
	for capacity := 1; capacity < 60; capacity++ {
		f := newFilter(t, Config{Capacity: capacity, Seed: uint64(capacity)})
		addRange(t, f, 0, 20*capacity)
		for _, f := range []*Filter{roundTrip(t, f), f.Compact()} {
			addRange(t, f, 20*capacity, 64*capacity)
		}
	}
}

func TestMergeOfEntriesThatOutlivedTheirTails(t *testing.T) {
	const n = 20_000
	f := tinyDeepFilter()
	addRange(t, f, 0, 30)
	merge(t, f, part(t, f, 30, n))
	deleteRange(t, f, 30, n)
	wantRange(t, roundTrip(t, f), 0, 30)
	deleteRange(t, f, 0, 30)
}

func TestSnapshotSurvivesAMergeMeanwhile(t *testing.T) {
	f := newFilter(t, Config{Capacity: 1000})
	addRange(t, f, 0, 8000)
	var buf bytes.Buffer
	added := 8000
	_, err := f.WriteTo(writerFunc(func(p []byte) (int, error) {
		merge(t, f, part(t, f, added, added+20))
		added += 20
		return buf.Write(p)
	}))
	restored, readErr := Read(&buf)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	deleteRange(t, restored, 0, 8000)
}
