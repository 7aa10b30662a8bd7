package segmented

import (
	"fmt"
	"testing"
)

// atEachSize gives measure a filter that is at its Capacity.
func atEachSize(b *testing.B, measure func(b *testing.B, f *Filter, keys [][]byte)) {
	for _, n := range []int{1 << 14, 1 << 20} {
		b.Run(fmt.Sprint("keys=", n), func(b *testing.B) {
			f, keys := newFilter(b, Config{Capacity: n, Seed: 1}), numbered(2*n)
			if _, err := f.AddBatch(keys[:n]); err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			measure(b, f, keys) // the second half is absent
		})
	}
}

func perKey(b *testing.B, keys int) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(keys), "ns/key")
}

func BenchmarkContains(b *testing.B) {
	atEachSize(b, func(b *testing.B, f *Filter, keys [][]byte) {
		for i := 0; b.Loop(); i++ {
			f.Contains(keys[i&(len(keys)-1)])
		}
	})
}

func BenchmarkContainsHash(b *testing.B) {
	atEachSize(b, func(b *testing.B, f *Filter, _ [][]byte) {
		for i := uint64(0); b.Loop(); i++ {
			f.ContainsHash(i)
		}
	})
}

func BenchmarkContainsBatch(b *testing.B) {
	atEachSize(b, func(b *testing.B, f *Filter, keys [][]byte) {
		out := make([]bool, len(keys))
		for b.Loop() {
			f.ContainsBatch(keys, out)
		}
		perKey(b, len(keys))
	})
}

func BenchmarkContainsHashBatch(b *testing.B) {
	atEachSize(b, func(b *testing.B, f *Filter, keys [][]byte) {
		hashes, out := hashRange(0, len(keys)), make([]bool, len(keys))
		for b.Loop() {
			f.ContainsHashBatch(hashes, out)
		}
		perKey(b, len(keys))
	})
}

func BenchmarkAddThenDelete(b *testing.B) {
	atEachSize(b, func(b *testing.B, f *Filter, keys [][]byte) {
		for oldest, last := 0, len(keys)-1; b.Loop(); oldest++ {
			if f.Add(keys[(oldest+len(keys)/2)&last]) != nil || !f.Delete(keys[oldest&last]) {
				b.Fatal("a key was refused or lost")
			}
		}
	})
}

func BenchmarkAddBatch(b *testing.B) {
	atEachSize(b, func(b *testing.B, f *Filter, keys [][]byte) {
		for b.Loop() {
			if _, err := f.Empty().AddBatch(keys[:len(keys)/2]); err != nil {
				b.Fatal(err)
			}
		}
		perKey(b, len(keys)/2)
	})
}

func BenchmarkMerge(b *testing.B) {
	const n = 1 << 20
	f := newFilter(b, Config{Capacity: n, Seed: 1})
	low, high := part(b, f, 0, n/2), part(b, f, n/2, n)
	for b.Loop() {
		merge(b, low.Compact(), high)
	}
	perKey(b, n/2)
}

func BenchmarkCompact(b *testing.B) {
	const n = 1 << 20
	f := newFilter(b, Config{Capacity: n / 64, Seed: 1})
	addRange(b, f, 0, n)
	deleteRange(b, f, n/100, n)
	for b.Loop() {
		f.Compact()
	}
}
