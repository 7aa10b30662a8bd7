package store

import (
	"github.com/cuckoocache/cuckoocache/segmented"
)

// Totals are sums over the stripes, which are read one at a time.
type Totals struct {
	Entries, Absences      int
	Cost                   int64
	CostAdded, CostEvicted uint64
	Left                   [Causes]uint64 // values
}

// Totals returns the store's counts.
func (s *Store[K, V, F]) Totals() (sum Totals) {
	s.visit(func(i int, st *stripe[K, F]) {
		t := s.tables.Load()
		sum.Entries += t.values[i].Load().size()
		sum.Absences += t.absences[i].Load().size()
		sum.Cost += st.cost
		sum.CostAdded += st.costAdded
		sum.CostEvicted += st.costEvicted
		for why, n := range st.left {
			sum.Left[why] += n
		}
	})
	return sum
}

// FilterStats describes the filters of the values as one, with a segment for
// each stripe that has a table.
func (s *Store[K, V, F]) FilterStats() (sum segmented.Stats) {
	var used float64
	for i := range s.stripes {
		t := s.tables.Load().values[i].Load()
		if t == nil {
			continue
		}
		part := t.filter.Stats()
		sum.Len += part.Len
		sum.Slots += part.Slots
		sum.Segments += part.Segments
		sum.Bytes += part.Bytes
		sum.Stashed += part.Stashed
		sum.Repeated += part.Repeated
		sum.FalsePositiveRate += part.FalsePositiveRate / float64(len(s.stripes))
		sum.FingerprintBits, sum.BucketSize = part.FingerprintBits, part.BucketSize
		used += part.LoadFactor * float64(part.Slots)
	}
	sum.LoadFactor = used / float64(max(sum.Slots, 1))
	return sum
}
