package segment

import "sync/atomic"

// maxSlotsPerSegment stops crafted keys, which split one segment again and
// again, from doubling the directory each time.
const maxSlotsPerSegment = 8

// A Directory divides the key space into equal slots and names the segment for
// each. A segment that has split less often than depth has several slots.
//
// The directory is only a shortcut. A slot that is out of date names a retired
// segment, which leads to its halves.
type Directory struct {
	Seed   uint64
	slots  []atomic.Pointer[Segment]
	Layout *Layout
	depth  uint8  // len(slots) is Layout.Roots << depth
	bytes  uint64 // about the size of the segments that it leads to

	// By a key's low byte: its offset, and its fingerprint with no tail bits yet.
	// Having them ready saves a lookup a twentieth of its time.
	tags [1 << TagBits]struct{ offset, frame uint32 }
}

// NewDirectory returns an empty filter.
func NewDirectory(layout *Layout, seed uint64) *Directory {
	f := Forest{roots: newRoots(layout)}
	return f.Directory(layout, seed)
}

func emptyDirectory(layout *Layout, seed uint64, depth uint8) *Directory {
	slots := uint64(layout.Roots) << depth
	d := &Directory{
		Seed: seed, Layout: layout, depth: depth,
		slots: make([]atomic.Pointer[Segment], slots),
		bytes: slots * layout.SegmentBytes(),
	}
	for tag := range d.tags {
		d.tags[tag].offset, d.tags[tag].frame = layout.offsetOf(uint8(tag)), layout.fingerprint(Key(tag), 0)
	}
	return d
}

func (d *Directory) locate(hash uint64) (*Segment, Key) {
	k := Mix(hash, d.Seed)
	return d.slots[k.Route(len(d.slots))].Load(), k
}

// span returns the number of slots that belong to s.
func (d *Directory) span(s *Segment) int { return 1 << (d.depth - s.depth) }

// Segments yields segments that together cover the key space once, in order.
// Any of them may be retired.
func (d *Directory) Segments(yield func(*Segment) bool) {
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
func (d *Directory) point(first int, s *Segment) {
	if halves := s.replacements(); halves != nil && s.depth < d.depth {
		d.point(first+d.span(s)/2, halves[1])
		d.point(first, halves[0])
		return
	}
	for i := first + d.span(s) - 1; i >= first; i-- {
		d.slots[i].Store(s)
	}
}

// AfterSplit returns the directory brought up to date for hash. Calls must not
// overlap.
func (d *Directory) AfterSplit(hash uint64) *Directory {
	s, k := d.locate(hash)
	d.point(int(k.Route(len(d.slots)))&^(d.span(s)-1), s)
	if s, _ = d.locate(hash); s.replacements() == nil {
		return d
	}
	return d.deepened()
}

// deepened doubles the directory until it reaches every live segment directly.
func (d *Directory) deepened() *Directory {
	for {
		count, outgrown := 0, false
		for s := range d.Segments {
			count++
			outgrown = outgrown || s.depth == d.depth && s.replacements() != nil
		}
		if !outgrown || 2*len(d.slots) > maxSlotsPerSegment*count {
			return d
		}
		next := emptyDirectory(d.Layout, d.Seed, d.depth+1)
		first := 0
		for s := range d.Segments {
			next.point(first, s)
			first += next.span(s)
		}
		d = next
	}
}
