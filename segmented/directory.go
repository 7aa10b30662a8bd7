package segmented

import (
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// maxSlotsPerSegment stops crafted keys, which split one segment again and
// again, from doubling the directory each time.
const maxSlotsPerSegment = 8

// A directory divides the key space into equal slots and names the segment for
// each. A segment that has split less often than depth has several slots.
//
// The directory is only a shortcut. A slot that is out of date names a retired
// segment, which leads to its halves.
type directory struct {
	seed   uint64
	slots  []atomic.Pointer[segment.Segment] // written under Filter.mu
	layout *segment.Layout
	depth  uint8 // len(slots) is layout.Roots << depth
}

func newDirectory(layout *segment.Layout, seed uint64, roots []*segment.Segment) *directory {
	d := &directory{seed: seed, layout: layout, slots: make([]atomic.Pointer[segment.Segment], len(roots))}
	for i, root := range roots {
		d.slots[i].Store(root)
	}
	return d.deepened()
}

func (d *directory) locate(hash uint64) (*segment.Segment, segment.Key) {
	k := segment.Mix(hash, d.seed)
	return d.slots[k.Route(len(d.slots))].Load(), k
}

// span returns the number of slots that belong to s.
func (d *directory) span(s *segment.Segment) int { return 1 << (d.depth - s.Depth()) }

// segments yields segments that together cover the key space once, in order.
// Any of them may be retired.
func (d *directory) segments(yield func(*segment.Segment) bool) {
	for i := 0; i < len(d.slots); {
		s := d.slots[i].Load()
		if !yield(s) {
			return
		}
		i += d.span(s)
	}
}

// point gives the slots from first on to s, or to what replaced it. It works
// backwards, so that a walk which has seen one half never meets the parent.
func (d *directory) point(first int, s *segment.Segment) {
	if halves := s.Halves(); halves != nil && s.Depth() < d.depth {
		d.point(first+d.span(s)/2, halves[1])
		d.point(first, halves[0])
		return
	}
	for i := first + d.span(s) - 1; i >= first; i-- {
		d.slots[i].Store(s)
	}
}

// afterSplit returns the directory brought up to date for hash.
func (d *directory) afterSplit(hash uint64) *directory {
	s, k := d.locate(hash)
	d.point(int(k.Route(len(d.slots)))&^(d.span(s)-1), s)
	if s, _ = d.locate(hash); s.Halves() == nil {
		return d
	}
	return d.deepened()
}

// deepened doubles the directory until it reaches every live segment directly.
func (d *directory) deepened() *directory {
	for {
		count, outgrown := 0, false
		for s := range d.segments {
			count++
			outgrown = outgrown || s.Depth() == d.depth && s.Halves() != nil
		}
		if !outgrown || 2*len(d.slots) > maxSlotsPerSegment*count {
			return d
		}
		next := &directory{seed: d.seed, layout: d.layout, depth: d.depth + 1}
		next.slots = make([]atomic.Pointer[segment.Segment], 2*len(d.slots))
		first := 0
		for s := range d.segments {
			next.point(first, s)
			first += next.span(s)
		}
		d = next
	}
}
