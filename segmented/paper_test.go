package segmented

import (
	"math"
	"runtime"
	"testing"
)

// These tests reproduce Fan, Andersen, Kaminsky and Mitzenmacher (2014),
// "Cuckoo Filter: Practically Better Than Bloom".

func TestLoadAndRateAtFirstRefusal(t *testing.T) {
	skipLarge(t)
	const n, probes = 1_000_000, 4_000_000
	for size, least := range map[int]float64{2: 0.84, 4: 0.95, 8: 0.98} {
		f := newFilter(t, Config{Capacity: n, MaxCapacity: n, BucketSize: size, FingerprintBits: 16})
		fill(f)
		load, rate := f.Stats().LoadFactor, measuredRate(f, probes)
		theory := 2 * float64(size) * load / (1 << 16)
		t.Logf("buckets of %d: load %.4f, rate %.3g, theory %.3g", size, load, rate, theory)
		if load < least {
			t.Errorf("buckets of %d: load %.4f, want at least %v", size, load, least)
		}
		wantRateNear(t, rate, theory, probes)
	}
}

var bitsPerKeyLimits = map[float64]float64{0.03: 8.6, 0.002: 12.8, 1e-6: 24.6}

func TestBitsPerKeyAtAnyLargeCapacity(t *testing.T) {
	for rate, limit := range bitsPerKeyLimits {
		for n := 1_000_000; n < 20_000_000; n += n / 7 {
			c := fixed(n)
			c.FalsePositiveRate, c.Seed = rate, 1
			if bits := 8 * float64(newFilter(t, c).Stats().Bytes) / float64(n); bits > limit {
				t.Errorf("%.2f bits a key for %+v, want at most %v", bits, c, limit)
			}
		}
	}
}

func TestFullFilterMeetsItsRateAndBytesAgreeWithTheHeap(t *testing.T) {
	skipLarge(t)
	const n = 1<<20 + 1
	for _, c := range []Config{
		{Capacity: n, MaxCapacity: n, FalsePositiveRate: 0.03},
		{Capacity: n, MaxCapacity: n, FalsePositiveRate: 0.002},
		{Capacity: n, MaxCapacity: n, FalsePositiveRate: 1e-6},
		{Capacity: n, MaxCapacity: n, FalsePositiveRate: 1e-8},
		{Capacity: n, FalsePositiveRate: 0.001},
		{Capacity: n / 50, FalsePositiveRate: 0.001},
	} {
		before := liveHeap()
		f := newFilter(t, c)
		addRange(t, f, 0, n)
		heap, bytes := liveHeap()-before, f.Stats().Bytes
		bits := 8 * float64(bytes) / n
		t.Logf("%+v: %.2f bits a key; Bytes %d, heap %d", c, bits, bytes, heap)
		if limit, ok := bitsPerKeyLimits[c.FalsePositiveRate]; ok && bits > limit {
			t.Errorf("%+v: %.2f bits a key when full", c, bits)
		}
		if math.Abs(float64(heap)/float64(bytes)-1) > 0.03 {
			t.Errorf("%+v: Bytes is %d and the heap grew by %d", c, bytes, heap)
		}
		wantRateWithin(t, f, c.FalsePositiveRate)
		runtime.KeepAlive(f)
	}
}
