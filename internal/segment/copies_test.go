package segment

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestPackingChangesNoCount(t *testing.T) {
	rng := rand.New(rand.NewPCG(testseed.Seed(t), 0))
	l := NewLayout(Shape{FingerprintBits: 21, BucketSize: 4, MaxDepth: 1, Buckets: 3*rowBuckets + 2, Roots: 1, MaxKicks: 1})
	fps := []uint32{0x2000, 0x2001, 0x2002, 1<<cellFpBits - 2, 1<<cellFpBits | 0x2000}
	amounts := []uint64{1, 1, 1, 2, maxCellCount - 1, maxCellCount, maxCellCount + 1}
	for range 50 {
		var c copies
		want := map[entryID]uint64{}
		take := func(id entryID) {
			if got := c.take(id); got != (want[id] > 0) {
				t.Fatalf("take(%#x) = %v with a count of %d", id, got, want[id])
			}
			if want[id] = max(want[id], 1) - 1; want[id] == 0 {
				delete(want, id)
			}
		}
		for step := range 600 {
			id := entryID(rng.Uint32N(l.Buckets))<<32 | entryID(fps[rng.IntN(len(fps))])
			switch n := amounts[rng.IntN(len(amounts))]; {
			case step%200 == 199:
				if c.pack(l); c.packed == nil {
					t.Fatalf("none of %d counts was packed", c.len())
				}
			case rng.IntN(2) == 0:
				c.add(id, n)
				want[id] += n
			default:
				take(id)
			}
			if c.get(id) != want[id] || c.len() != len(want) {
				t.Fatalf("%#x has %d among %d counts, want %d among %d", id, c.get(id), c.len(), want[id], len(want))
			}
		}
		if got := maps.Collect(c.all); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		for id, n := range want {
			for range n {
				take(id)
			}
		}
		if c.len() != 0 || c.bytes() > smallMapBytes {
			t.Fatalf("%d counts and %d bytes are left", c.len(), c.bytes())
		}
	}
}
