package segmented

import (
	"math"
	"runtime"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func newFilter(tb testing.TB, c Config) *Filter {
	tb.Helper()
	if c.Seed == 0 {
		c.Seed = testseed.Seed(tb)
	}
	f, err := New(c)
	if err != nil {
		tb.Fatal(err)
	}
	return f
}

// fixedBytes is what any filter takes: a 2 KiB table by tag, and one small segment.
const fixedBytes = 3200

func fixed(capacity int) Config { return Config{Capacity: capacity, MaxCapacity: capacity} }

// hashOf returns the i-th of a sequence of distinct, well-mixed hashes.
func hashOf(i int) uint64 {
	x := uint64(i) * 0xd1342543de82ef95
	x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
	return x ^ x>>29
}

func hashRange(from, to int) (hashes []uint64) {
	for i := from; i < to; i++ {
		hashes = append(hashes, hashOf(i))
	}
	return hashes
}

func addRange(tb testing.TB, f *Filter, from, to int) {
	tb.Helper()
	for i := from; i < to; i++ {
		if err := f.AddHash(hashOf(i)); err != nil {
			tb.Fatalf("key %d: %v; %+v", i, err, f.Stats())
		}
	}
}

func deleteRange(tb testing.TB, f *Filter, from, to int) {
	tb.Helper()
	for i := from; i < to; i++ {
		if !f.DeleteHash(hashOf(i)) {
			tb.Fatalf("key %d could not be deleted", i)
		}
	}
}

func wantRange(tb testing.TB, f *Filter, from, to int) {
	tb.Helper()
	for i := from; i < to; i++ {
		if !f.ContainsHash(hashOf(i)) {
			tb.Fatalf("key %d is lost; %+v", i, f.Stats())
		}
	}
}

// fill adds keys until one is refused, and returns how many went in.
func fill(f *Filter) (n int) {
	for f.AddHash(hashOf(n)) == nil {
		n++
	}
	return n
}

// measuredRate probes with keys that no test adds.
func measuredRate(f *Filter, probes int) float64 {
	found := 0
	for i := range probes {
		if f.ContainsHash(hashOf(-1 - i)) {
			found++
		}
	}
	return float64(found) / float64(probes)
}

// noise is how far chance can take a measured rate from the true one.
func noise(rate float64, probes int) float64 {
	return (4.5*math.Sqrt(rate*float64(probes)) + 3) / float64(probes)
}

func wantRateNear(tb testing.TB, got, want float64, probes int) {
	tb.Helper()
	if math.Abs(got-want) > noise(want, probes)+0.03*want {
		tb.Errorf("false-positive rate is %.3g, want about %.3g", got, want)
	}
}

// wantRateWithin checks the measured rate against a limit and against Stats.
func wantRateWithin(tb testing.TB, f *Filter, limit float64) {
	tb.Helper()
	const probes = 500_000
	stats, got := f.Stats(), measuredRate(f, probes)
	if stats.FalsePositiveRate > limit {
		tb.Errorf("expected rate is %.3g, want at most %.3g; %+v", stats.FalsePositiveRate, limit, stats)
	}
	wantRateNear(tb, got, stats.FalsePositiveRate, probes)
}

// twinOf returns another hash that f cannot tell from hash.
func twinOf(tb testing.TB, c Config, hash uint64) uint64 {
	tb.Helper()
	probe := newFilter(tb, c)
	if err := probe.AddHash(hash); err != nil {
		tb.Fatal(err)
	}
	for twin := hash + 1; ; twin++ {
		if probe.ContainsHash(twin) {
			return twin
		}
	}
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func allocatedBy(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func skipLarge(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("large, with one goroutine")
	}
}
