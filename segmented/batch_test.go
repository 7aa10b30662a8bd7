package segmented

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

func numbered(n int) [][]byte {
	keys := make([][]byte, n)
	for i := range keys {
		keys[i] = []byte(strconv.Itoa(i))
	}
	return keys
}

func withEachKernel(t *testing.T, test func(*testing.T)) {
	for kernel := range segment.EachKernel {
		t.Run(kernel.String(), test)
	}
}

func TestBatchesAgreeWithSingleCalls(t *testing.T) {
	withEachKernel(t, func(t *testing.T) {
		for _, c := range []Config{{Capacity: 50}, {Capacity: 50, FingerprintBits: 32, BucketSize: 2}, {Capacity: 2_500_000}, fixed(3_000_000)} {
			for _, n := range []int{0, 1, 15, 16, 17, 32, 33, 64, 65, 255, 256, 257, 513, 1025, 2100} {
				f, keys := newFilter(t, c), numbered(n)
				if added, err := f.AddBatch(keys[:n/2]); added != n/2 || err != nil || f.Len() != n/2 {
					t.Fatalf("AddBatch of %d = %d, %v", n/2, added, err)
				}
				out := slices.Repeat([]bool{true}, n+1)
				f.ContainsBatch(keys, out)
				for i, key := range keys {
					if out[i] != f.Contains(key) || i < n/2 && !out[i] {
						t.Fatalf("%+v: key %d of %d: got %v", c, i, n, out[i])
					}
				}
				if !out[n] {
					t.Fatal("wrote past the batch")
				}
			}
		}
	})
}

func TestBatchesHaveTheSameFalsePositives(t *testing.T) {
	probes := 400_000
	if testing.Short() {
		probes /= 4
	}
	for name, tc := range map[string]struct {
		filter *Filter
		keys   int
	}{
		"fixed":          {newFilter(t, Config{Capacity: 140_000, MaxCapacity: 140_000, FingerprintBits: 16}), 140_000},
		"stashed":        {newFilter(t, Config{Capacity: 1000, MaxCapacity: 1000, FingerprintBits: 16}), 2000},
		"one segment":    {newFilter(t, Config{Capacity: 10_000}), 10_000},
		"unevenly grown": {newFilter(t, Config{Capacity: 1000}), 38_000},
		"tails spent":    {tinyDeepFilter(), 40_000},
	} {
		added, _ := tc.filter.AddHashBatch(hashRange(0, tc.keys))
		hashes := hashRange(-probes, added)
		want := make([]bool, len(hashes))
		for i, hash := range hashes {
			want[i] = tc.filter.ContainsHash(hash)
		}
		if slices.Contains(want[probes:], false) || !slices.Contains(want[:probes], true) {
			t.Fatalf("%s: a key is lost, or there is no false positive to compare", name)
		}
		for kernel := range segment.EachKernel {
			got := make([]bool, len(hashes))
			if tc.filter.ContainsHashBatch(hashes, got); !slices.Equal(got, want) {
				t.Errorf("%s: %v differs", name, kernel)
			}
		}
	}
}

// Keys behind the refused one may have gone into other segments before it.
func TestRefusedBatchAddedExactlyItsPrefix(t *testing.T) {
	for _, c := range []Config{fixed(500), {Capacity: 20}, {Capacity: 140_000, MaxCapacity: 140_000, FingerprintBits: 16}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			limit := c.withDefaults().MaxCapacity
			f, keys := newFilter(t, c), numbered(limit+10_000)
			n, err := f.AddBatch(keys)
			if !errors.Is(err, ErrFull) || n < limit || f.Len() != n {
				t.Fatalf("AddBatch = %d, %v; Len = %d", n, err, f.Len())
			}
			for _, key := range keys[:n] {
				if !f.Delete(key) {
					t.Fatalf("%s is lost", key)
				}
			}
			wantEmpty(t, f)
		})
	}
}

func TestRefusedBatchTakesBackWhatWentIntoOtherSegments(t *testing.T) {
	c := Config{Capacity: 10, MaxCapacity: 40, Seed: 1, FingerprintBits: 16}
	f := newFilter(t, c)
	var low, high []uint64
	for _, hash := range hashRange(0, 1000) {
		if segment.Mix(hash, c.Seed).Route(4) == 0 {
			low = append(low, hash)
		} else {
			high = append(high, hash)
		}
	}
	filled, _ := f.AddHashBatch(low)
	before := f.Len()
	n, err := f.AddHashBatch(slices.Concat(high[:3], low[filled:][:1], high[3:30]))
	if n != 3 || !errors.Is(err, ErrFull) || f.Len() != before+3 || slices.ContainsFunc(high[3:30], f.ContainsHash) {
		t.Errorf("AddHashBatch = %d, %v; Len went from %d to %d", n, err, before, f.Len())
	}
}

func TestShortOutPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("answers were dropped silently")
		}
	}()
	newFilter(t, fixed(10)).ContainsHashBatch(make([]uint64, 3), make([]bool, 2, 3))
}
