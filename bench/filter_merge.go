package main

import (
	"fmt"
	"time"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// withHashes adds the hashes with the given numbers to f, and returns it.
func withHashes(f *segmented.Filter, from, to int) *segmented.Filter {
	for ; from < to; from += lookups {
		must(f.AddHashBatch(each(span(from, min(lookups, to-from)), scramble)))
	}
	return f
}

func (s *suite) hashRate(f *segmented.Filter) string {
	out := make([]bool, s.scaled(lookups))
	return s.falsePositives(func(ids []int) int {
		f.ContainsHashBatch(each(ids, scramble), out)
		return count(out, func(found bool) bool { return found })
	})
}

func filterMB(f *segmented.Filter) string { return number(float64(f.Stats().Bytes) / 1e6) }

func (s *suite) filterMerge() (string, error) {
	const parts = 4
	t := newTable("4 parts, made with the Capacity of", "keys", "Merge, ns a key", "bits a key", "false positives")
	for _, size := range []int{1_000_000, 30_000_000} {
		n := s.scaled(size)
		for i, capacity := range []int{n, n / parts} {
			whole, ns := must(segmented.New(segmented.Config{Capacity: capacity + 1})), 0.0
			for p := range parts {
				part := withHashes(whole.Empty(), p*n/parts, (p+1)*n/parts)
				ns += timed(n, func() { check(whole.Merge(part)) })
			}
			t.row([]string{"the whole", "one part"}[i], short(n), number(ns), number(8*float64(whole.Stats().Bytes)/float64(n)), s.hashRate(whole))
		}
	}
	return t.String(), nil
}

func keepOneIn100(f *segmented.Filter, n int) {
	inParallel(2, n, func(from, to int) {
		var found [256]bool
		for ; from < to; from += len(found) {
			hashes := each(span(from, min(len(found), to-from)), scramble)
			f.ContainsHashBatch(hashes, found[:]) // only to bring their buckets near
			for i, hash := range hashes {
				if (from+i)%100 != 0 {
					f.DeleteHash(hash)
				}
			}
		}
	})
}

func (s *suite) filterCompact() (string, error) {
	n := s.scaled(50_000_000)
	kept := max(n/100, 1)
	t := newTable("growth", "MB before", "MB after", "MB, fresh", "Compact, ms", "false positives")
	for _, capacity := range []int{s.scaled(781_250), s.scaled(10_000)} {
		f := withHashes(must(segmented.New(segmented.Config{Capacity: capacity, MaxCapacity: n})), 0, n)
		keepOneIn100(f, n)
		var compact *segmented.Filter
		ms := timed(int(time.Millisecond), func() { compact = f.Compact() })
		fresh := must(segmented.New(segmented.Config{Capacity: max(capacity, kept), MaxCapacity: n}))
		t.row(fmt.Sprintf("%d times", n/capacity), filterMB(f), filterMB(compact), filterMB(fresh), number(ms), s.hashRate(compact))
	}
	return t.String(), nil
}
