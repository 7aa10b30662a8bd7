package fuzz

import (
	"errors"
	"slices"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/segment"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// FuzzBatch checks each vector kernel against single lookups, in the layout
// that the kernels know: with one segment or several, fixed, grown or overfull.
func FuzzBatch(f *testing.F) {
	for i := range uint64(24) {
		f.Add(i*0x9e3779b97f4a7c15, i<<(2*i), uint32(i*i*i*i), uint8(i), uint16(i*i*17), uint16(i*37))
	}
	f.Fuzz(func(t *testing.T, seed, stride uint64, capacity uint32, doublings uint8, stored, asked uint16) {
		c := segmented.Config{Capacity: 1 + int(capacity%300_000), FingerprintBits: 16, Seed: max(seed, 1)}
		c.MaxCapacity = c.Capacity << (doublings % 9)
		empty, err := segmented.New(c)
		if err != nil {
			t.Fatal(err)
		}
		hashes := make([]uint64, int(stored%10_000)+int(asked%1000))
		for i := range hashes {
			hashes[i] = seed + uint64(i)*stride
		}
		for kernel := range segment.EachKernel {
			filter, found := empty.Empty(), make([]bool, len(hashes))
			added, err := filter.AddHashBatch(hashes[:stored%10_000])
			if err != nil && !errors.Is(err, segmented.ErrFull) || filter.Len() != added {
				t.Fatalf("%v: added %d: %v; %+v", kernel, added, err, filter.Stats())
			}
			filter.ContainsHashBatch(hashes, found)
			if i := slices.Index(found[:added], false); i >= 0 {
				t.Fatalf("%v: hash %d is lost", kernel, i)
			}
			for i, hash := range hashes {
				if found[i] != filter.ContainsHash(hash) {
					t.Fatalf("%v: hash %d: the batch says %v", kernel, i, found[i])
				}
			}
		}
	})
}
