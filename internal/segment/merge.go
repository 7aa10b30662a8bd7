package segment

import (
	"errors"
	"fmt"
	"slices"
)

// Merge returns the directory of a filter that holds the copies of both, which
// have the same shape and seed. It must take d's place, and calls must not
// overlap one another or AfterSplit. After an error nothing has changed.
//
// It builds the segments that change beside the live ones, which it keeps
// locked, and retires those only once it knows that the whole is acceptable.
func (d *Directory) Merge(other *Directory) (*Directory, error) {
	// Copying first means that no two filters are ever locked together.
	theirs := other.copyWith(join)

	var ours, merged Forest
	for pending := slices.Collect(d.Segments); len(pending) > 0; {
		s := pending[0]
		s.mu.Lock()
		if successors := s.successors(); successors != nil {
			s.mu.Unlock()
			pending = slices.Replace(pending, 0, 1, successors...)
			continue
		}
		defer s.mu.Unlock()
		ours.add(s, join)
		pending = pending[1:]
	}
	for i, root := range ours.roots {
		if root = union(root, theirs.roots[i]); root == nil {
			return nil, errTooMany
		}
		merged.roots = append(merged.roots, root)
	}
	if err := d.Layout.checkMerged(merged.usage(), ours.usage(), theirs.usage()); err != nil {
		return nil, err
	}
	next := merged.Directory(d.Layout, d.Seed)
	for i, root := range ours.roots {
		root.handOver(merged.roots[i])
	}
	return next, nil
}

var errTooMany = errors.New("the keys of both would pass MaxCapacity")

// checkMerged applies the limits of the filter, or those of a part that Add has
// already taken a little past them.
func (l *Layout) checkMerged(merged, a, b usage) error {
	if room := uint64(l.Roots) << l.MaxDepth * uint64(l.safeCount); uint64(merged.used) > max(room, uint64(a.used), uint64(b.used)) {
		return errTooMany
	}
	const rounding = 1 + 1e-9
	if merged.rate > max(l.WorstRate(), a.rate, b.rate)*rounding {
		return fmt.Errorf("the false-positive rate would be %.3g, past the limit of %.3g: make the parts with the Capacity of the whole",
			merged.rate, l.WorstRate())
	}
	return nil
}

// union returns a tree with the copies of two trees of equal depth, or nil if
// they do not fit. It changes neither, and may reuse parts of them. It is as deep
// as the deeper of the two everywhere, so that no entry loses a bit.
func union(a, b *Segment) *Segment {
	switch {
	case b.blank():
		return a
	case a.blank():
		return b
	case a.halves == nil && b.halves == nil:
		if a.used < b.used {
			a, b = b, a
		}
		if s := a.clone(); s.absorb(b, func(e entry) entry { return e }) {
			return s
		}
		if a.depth == a.layout.MaxDepth {
			return nil
		}
	}
	ofA, ofB := a.halve(), b.halve()
	var halves [2]*Segment
	for i := range halves {
		if halves[i] = union(ofA[i], ofB[i]); halves[i] == nil {
			return nil
		}
	}
	return join(halves[0], halves[1])
}

func (s *Segment) blank() bool { return s.halves == nil && s.used == 0 && s.net == 0 }

// handOver retires the leaves of s in favour of their counterparts under next.
func (s *Segment) handOver(next *Segment) {
	switch {
	case s == next:
	case s.halves == nil:
		s.retire(&[2]*Segment{next, next})
	default:
		s.halves[0].handOver(next.halves[0])
		s.halves[1].handOver(next.halves[1])
	}
}

// copyWith copies d a segment at a time, and has parent put halves together.
func (d *Directory) copyWith(parent func(low, high *Segment) *Segment) *Forest {
	var f Forest
	for s := range d.Segments {
		var copies []*Segment
		s.eachLive(func(s *Segment) { copies = append(copies, s.clone()) })
		for _, c := range copies {
			f.add(c, parent)
		}
	}
	return &f
}
