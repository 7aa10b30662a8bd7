package segmented

import (
	"errors"
	"slices"
	"strconv"
	"testing"
)

func numbered(n int) [][]byte {
	keys := make([][]byte, n)
	for i := range keys {
		keys[i] = []byte(strconv.Itoa(i))
	}
	return keys
}

func TestBatchesAgreeWithSingleCalls(t *testing.T) {
	for _, c := range []Config{{Capacity: 50}, {Capacity: 5_000_000}, fixed(5_000_000)} {
		for _, n := range []int{0, 1, 15, 16, 17, 32, 33, 65, 2000} {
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
}

func TestRefusedBatchAddedExactlyItsPrefix(t *testing.T) {
	f, keys := newFilter(t, fixed(500)), numbered(1000)
	n, err := f.AddBatch(keys)
	if !errors.Is(err, ErrFull) || n < 500 || f.Len() != n {
		t.Fatalf("AddBatch = %d, %v; Len = %d", n, err, f.Len())
	}
	for _, key := range keys[:n] {
		if !f.Delete(key) {
			t.Fatalf("%s is lost", key)
		}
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
