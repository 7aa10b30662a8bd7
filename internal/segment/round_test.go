package segment

import (
	"sync/atomic"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// Real filters in tests are too small to use the high bits of these numbers.
func TestKernelsLocateAsSingleCallsDoAtAnySize(t *testing.T) {
	rng := testseed.Rand(t)
	slots := make([]atomic.Pointer[Segment], 1<<20)
	for range 200 {
		l := NewLayout(Shape{
			FingerprintBits: 16 + uint8(rng.IntN(17)), BucketSize: 4, MaxDepth: 1, MaxKicks: 1,
			Buckets: 2 + 2*rng.Uint32N(1<<rng.IntN(25)), Roots: 1 + rng.Uint32N(1<<rng.IntN(32)),
		})
		d := &Directory{Seed: rng.Uint64(), Layout: l, slots: slots[:1+rng.IntN(len(slots))]}
		s := newSegment(l, uint8(rng.IntN(33)), nil)
		hashes := make([]uint64, 1+rng.IntN(RoundSize))
		for i := range hashes {
			hashes[i] = d.Seed ^ ^uint64(0)>>rng.IntN(64) ^ rng.Uint64()>>rng.IntN(65) // long carries
		}
		for kernel := range EachKernel {
			var r round
			r.load(d, hashes)
			for i, hash := range hashes {
				k := Mix(hash, d.Seed)
				if got, want := r.entry(uint8(i), s), s.entryOf(k); got != want || uint64(r.slot[i]) != k.Route(len(d.slots)) {
					t.Fatalf("%v, %+v: hash %#x: slot %d and %+v, want %+v", kernel, l.Shape, hash, r.slot[i], got, want)
				}
			}
		}
	}
}
