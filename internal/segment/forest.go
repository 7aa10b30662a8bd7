package segment

import (
	"errors"
	"slices"
)

// A Forest builds the trees of splits from their leaves, which come left to
// right. Two neighbours of equal depth are the halves of one segment.
type Forest struct {
	roots   []*Segment
	pending []*Segment // low halves, from the shallowest to the deepest
}

// Add appends a leaf.
func (f *Forest) Add(leaf *Segment) error {
	if n := len(f.pending); n > 0 && f.pending[n-1].depth > leaf.depth {
		return errors.New("a segment lacks its other half")
	}
	f.add(leaf, join)
	return nil
}

// add calls parent for each pair of halves that s completes.
func (f *Forest) add(s *Segment, parent func(low, high *Segment) *Segment) {
	for n := len(f.pending); n > 0 && f.pending[n-1].depth == s.depth; n-- {
		s, f.pending = parent(f.pending[n-1], s), slices.Delete(f.pending, n-1, n)
	}
	if s.depth == 0 {
		f.roots = append(f.roots, s)
	} else {
		f.pending = append(f.pending, s)
	}
}

// Roots returns the number of trees that are complete.
func (f *Forest) Roots() int { return len(f.roots) }

// Directory returns the filter of a complete forest.
func (f *Forest) Directory(layout *Layout, seed uint64) *Directory {
	f.guardRate(layout)
	for s := range f.leaves {
		s.copies.pack(layout)
	}
	d := emptyDirectory(layout, seed, 0)
	for i, root := range f.roots {
		d.slots[i].Store(root)
	}
	return d.deepened()
}

// leaves yields the live segments. Each is locked, or else not shared yet.
func (f *Forest) leaves(yield func(*Segment) bool) {
	var walk func(s *Segment) bool
	walk = func(s *Segment) bool {
		if s.halves == nil {
			return yield(s)
		}
		return walk(s.halves[0]) && walk(s.halves[1])
	}
	for _, root := range f.roots {
		if !walk(root) {
			return
		}
	}
}

func (f *Forest) usage() (u usage) {
	for s := range f.leaves {
		u.add(s)
	}
	return u
}

// guardRate makes segments watch their rate if the filter would otherwise pass
// WorstRate as it grew. Only a merge can bring that about: it piles up short
// entries, of which each split leaves no more than half a segment's worth. That
// is exact for the whole filter, though not for each segment.
func (f *Forest) guardRate(l *Layout) {
	var excess float64
	for s := range f.leaves {
		usual := float64(s.depth) * float64(l.safeCount+l.twinBudget) / 2
		excess += (float64(s.surplus) - usual) / float64(s.shares)
	}
	for s := range f.leaves {
		s.rateGuarded = excess > 0
	}
}

// atRate reports whether s must refuse new entries for the sake of the rate.
func (s *Segment) atRate() bool {
	return s.rateGuarded && int64(s.used)+s.surplus >= s.layout.worstBreadth()
}

// join returns a retired segment that leads to two halves of equal depth.
func join(low, high *Segment) *Segment {
	s := newSegment(low.layout, low.depth-1, low.words) // a lookup reads buckets before it heeds the flag
	s.retire(&[2]*Segment{low, high})
	return s
}
