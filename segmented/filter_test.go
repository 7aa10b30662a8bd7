package segmented

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func TestBytesStringsAndHashesNameOneKey(t *testing.T) {
	f := newFilter(t, Config{Capacity: 100})
	for _, key := range []string{"", "k", "a key that is longer than thirty-two bytes"} {
		b, h := []byte(key), xxhash.Sum64String(key)
		if err := errors.Join(f.Add(b), f.AddString(key), f.AddHash(h)); err != nil {
			t.Fatal(err)
		}
		if !f.Contains(b) || !f.ContainsString(key) || !f.ContainsHash(h) || f.Count(b) != 3 {
			t.Errorf("%q: not found in every form; Count = %d", key, f.Count(b))
		}
		if !f.Delete(b) || !f.DeleteString(key) || !f.DeleteHash(h) || f.Delete(b) || f.Contains(b) {
			t.Errorf("%q: want exactly three deletes", key)
		}
	}
}

func TestOverfilledFilterKeepsWhatItAccepted(t *testing.T) {
	f := newFilter(t, fixed(1000))
	var accepted []uint64
	for i := range 2000 {
		before, _ := f.MarshalBinary()
		err := f.AddHash(hashOf(i))
		if err == nil {
			accepted = append(accepted, hashOf(i))
			continue
		}
		if after, _ := f.MarshalBinary(); !errors.Is(err, ErrFull) || !bytes.Equal(before, after) {
			t.Fatalf("key %d: a refusal (%v) must be ErrFull and change nothing", i, err)
		}
	}
	if n := len(accepted); n < 1000 || n > 1200 || f.Stats().Stashed == 0 {
		t.Fatalf("accepted %d keys; %+v", n, f.Stats())
	}
	for i, hash := range accepted {
		if !f.ContainsHash(hash) || !f.DeleteHash(hash) {
			t.Fatalf("accepted key %d is lost", i)
		}
	}
	if s := f.Stats(); s.Len != 0 || s.LoadFactor != 0 || s.Stashed != 0 {
		t.Errorf("not empty: %+v", s)
	}
}

func TestStashEmptiesWhenThereIsRoomAgain(t *testing.T) {
	f := newFilter(t, fixed(5000))
	n := fill(f)
	deleteRange(t, f, 0, 500)
	wantRange(t, f, 500, n)
	if s := f.Stats(); s.Stashed != 0 {
		t.Errorf("lookups still pay for the stash: %+v", s)
	}
}

func TestPatternedKeysBehaveLikeRandomOnes(t *testing.T) {
	const n = 150_000
	patterns := map[string]func(uint64) uint64{
		"from the top": func(i uint64) uint64 { return math.MaxUint64 - i },
		"thousands":    func(i uint64) uint64 { return i * 1000 },
		"both halves":  func(i uint64) uint64 { return i<<32 | i },
		"text counter": func(i uint64) uint64 { return xxhash.Sum64String("user:" + strconv.FormatUint(i, 10)) },
	}
	for shift := 0; shift <= 44; shift += 4 {
		patterns[fmt.Sprint("shifted by ", shift)] = func(i uint64) uint64 { return i << shift }
	}
	for name, pattern := range patterns {
		t.Run(name, func(t *testing.T) {
			f := newFilter(t, Config{Capacity: n, FingerprintBits: 10})
			added := uint64(0)
			for f.AddHash(pattern(added)) == nil {
				added++
			}
			falsePositives := 0
			for i := range added {
				if !f.ContainsHash(pattern(i)) {
					t.Fatalf("key %d is lost", i)
				}
				if f.ContainsHash(pattern(added + i)) {
					falsePositives++
				}
			}
			stats := f.Stats()
			if added < n || stats.LoadFactor < 0.95 {
				t.Errorf("refused after %d keys: %+v", added, stats)
			}
			wantRateNear(t, float64(falsePositives)/float64(added), stats.FalsePositiveRate, int(added))
		})
	}
}

func TestDeletingAKeyLeavesItsTwin(t *testing.T) {
	c := Config{Capacity: 10, FingerprintBits: 8}
	f, key := newFilter(t, c), hashOf(1)
	twin := twinOf(t, c, key)
	if err := errors.Join(f.AddHash(key), f.AddHash(twin)); err != nil {
		t.Fatal(err)
	}
	if !f.DeleteHash(key) || !f.ContainsHash(twin) {
		t.Error("the twin went with the key")
	}
	if !f.DeleteHash(twin) || f.ContainsHash(twin) {
		t.Error("the twin cannot be deleted")
	}
}

func TestEveryCapacityFitsInProportionateMemory(t *testing.T) {
	capacities := []int{257, 1025, 4097, 1<<15 + 1, 1<<16 + 1, 1<<17 + 1}
	for n := 1; n <= 200; n++ {
		capacities = append(capacities, n)
	}
	for _, n := range capacities {
		for _, c := range []Config{
			fixed(n), {Capacity: n}, {Capacity: n, BucketSize: 2, FingerprintBits: 8}, {Capacity: n, BucketSize: 8, FingerprintBits: 15},
		} {
			c.Seed = uint64(n)
			f := newFilter(t, c)
			segments := f.Stats().Segments
			addRange(t, f, 0, n)
			wantRange(t, f, 0, n)
			if s := f.Stats(); s.Segments != segments || s.Bytes > fixedBytes+n*26/10 {
				t.Fatalf("%+v grew or is too large: %+v", c, s)
			}
		}
	}
}

func TestCapacityFitsWithAShortSearch(t *testing.T) {
	const n = 140_000
	for _, size := range []int{2, 4, 8} {
		for _, kicks := range []int{1, 3, 20, 100} {
			f := newFilter(t, Config{Capacity: n, MaxCapacity: n, BucketSize: size, MaxKicks: kicks})
			addRange(t, f, 0, n)
		}
	}
}

func TestEveryWidthAndBucketSizeAgreesWithTheory(t *testing.T) {
	const n, probes = 5000, 50_000
	for _, size := range []int{2, 4, 8} {
		for width := 8; width <= 32; width++ {
			t.Run(fmt.Sprintf("%dx%d", size, width), func(t *testing.T) {
				f := newFilter(t, Config{Capacity: n, MaxCapacity: n, BucketSize: size, FingerprintBits: width})
				added := fill(f)
				wantRange(t, f, 0, max(added, n))
				stats := f.Stats()
				theory := 2 * float64(size) * stats.LoadFactor / math.Ldexp(1, width)
				wantRateNear(t, measuredRate(f, probes), theory, probes)
				wantRateNear(t, stats.FalsePositiveRate, theory, math.MaxInt32)
				deleteRange(t, f, 0, added/2)
				wantRange(t, f, added/2, added)
			})
		}
	}
}

func TestRepeatedKeysCrowdNothingOut(t *testing.T) {
	const capacity = 10_000
	for _, tc := range []struct{ keys, copies, extraBytes int }{
		{1, 100_000, 500}, {100, 1000, 4000}, {capacity, 4, 30 * capacity},
	} {
		for _, c := range []Config{fixed(capacity), {Capacity: capacity}} {
			f := newFilter(t, c)
			before := f.Stats()
			for range tc.copies {
				addRange(t, f, 0, tc.keys)
			}
			addRange(t, f, tc.keys, capacity)
			if s := f.Stats(); s.Segments != before.Segments || s.Bytes > before.Bytes+tc.extraBytes {
				t.Errorf("%+v: went from %+v to %+v", tc, before, s)
			}
			for range tc.copies {
				wantRange(t, f, 0, tc.keys)
				deleteRange(t, f, 0, tc.keys)
			}
			deleteRange(t, f, tc.keys, capacity)
			if s := f.Stats(); s.Len != 0 || s.LoadFactor != 0 || s.Bytes > before.Bytes+500 {
				t.Errorf("%+v: not empty: %+v", tc, s)
			}
		}
	}
}

func TestAddIfAbsentTellsExactlyOneCallerTrue(t *testing.T) {
	const keys = 5000
	f := newFilter(t, Config{Capacity: 100, FingerprintBits: 32})
	var wins [keys]atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range keys {
				if added, _ := f.AddIfAbsentString(strconv.Itoa(i)); added {
					wins[i].Add(1)
				}
			}
		})
	}
	wg.Wait()
	for i := range wins {
		if n := wins[i].Load(); n != 1 {
			t.Fatalf("key %d: %d callers were told true", i, n)
		}
	}
}

func TestClearReturnsToTheFirstSize(t *testing.T) {
	f := newFilter(t, Config{Capacity: 1000})
	fresh := f.Stats()
	addRange(t, f, 0, 20_000)
	f.Clear()
	if s := f.Stats(); s != fresh || f.ContainsHash(hashOf(1)) {
		t.Errorf("got %+v, want %+v", s, fresh)
	}
	addRange(t, f, 0, 64_000)
}

func TestOrdinaryCallsDoNotAllocate(t *testing.T) {
	const n = 3_000_000 // large enough for batches to fetch ahead
	for _, c := range []Config{{Capacity: n}, {Capacity: n, MaxCapacity: n, FalsePositiveRate: 1e-6}} {
		f := newFilter(t, c)
		keys, out := make([][]byte, 200), make([]bool, 200)
		for i := range keys {
			keys[i] = []byte(strconv.Itoa(i))
		}
		allocs := testing.AllocsPerRun(10, func() {
			_, _ = f.AddBatch(keys)
			f.ContainsBatch(keys, out)
			_, _ = f.AddIfAbsent(keys[0])
			_ = f.AddString("key")
			_, _, _ = f.ContainsString("key"), f.Count(keys[0]), f.DeleteString("key")
			for _, key := range keys {
				f.Delete(key)
			}
		})
		if allocs != 0 {
			t.Errorf("%+v: %v allocations", c, allocs)
		}
	}
}
