package segment

// copies counts the repeats of entries that are in a slot or the stash. An
// entry's repeats are deleted before the entry itself, so there is at most one
// count for each entry, and a lookup can ignore them all.
type copies struct {
	counts map[entryID]uint64
	packed *packedCounts // those that are not in counts; usually nil
	size   int32         // entries in both
	peak   int32         // a Go map keeps the memory of its largest size
}

const (
	smallMap      = 8   // entries in the smallest Go map
	smallMapBytes = 192 // its size
	mapEntryBytes = 28  // mean cost of an entry in a larger one
)

func (c *copies) len() int { return int(c.size) }

// has is on the path of every delete from a segment with counts, so it spares
// the call of find where it can.
func (c *copies) has(e entry) bool {
	return c.packed != nil && c.packed.find(e.id()) != nil || c.counts[e.id()] > 0
}

func (c *copies) get(id entryID) uint64 {
	if cell := c.packed.find(id); cell != nil {
		return uint64(*cell & maxCellCount)
	}
	return c.counts[id]
}

func (c *copies) all(yield func(entryID, uint64) bool) {
	for id, n := range c.counts {
		if !yield(id, n) {
			return
		}
	}
	if c.packed != nil {
		c.packed.all(yield)
	}
}

// add stops at maxCount, which is more than deletes can ever use up.
func (c *copies) add(id entryID, n uint64) {
	if cell := c.packed.find(id); cell != nil {
		if n += uint64(*cell & maxCellCount); n <= maxCellCount {
			c.setCell(cell, uint32(n))
			return
		}
		c.setCell(cell, 0)
	}
	if c.counts == nil {
		c.counts = make(map[entryID]uint64)
	}
	before := len(c.counts)
	c.counts[id] = min(c.counts[id]+n, maxCount)
	c.size += int32(len(c.counts) - before)
	c.peak = max(c.peak, int32(len(c.counts)))
}

// take removes one repeat and reports whether there was one.
func (c *copies) take(id entryID) bool {
	if cell := c.packed.find(id); cell != nil {
		c.setCell(cell, *cell&maxCellCount-1)
		return true
	}
	switch c.counts[id] {
	case 0:
		return false
	case 1:
		delete(c.counts, id)
		c.size--
		if len(c.counts) == 0 && c.peak > smallMap {
			c.counts, c.peak = nil, 0
		}
	default:
		c.counts[id]--
	}
	return true
}

// setCell changes a packed count, and frees the cells when the last is zero.
func (c *copies) setCell(cell *uint32, n uint32) {
	*cell = *cell&^maxCellCount | n
	if n == 0 {
		if c.size--; c.len() == len(c.counts) {
			c.packed = nil
		}
	}
}

func (c *copies) bytes() (n int) {
	if c.peak > 0 {
		n = max(smallMapBytes, int(c.peak)*mapEntryBytes)
	}
	if p := c.packed; p != nil {
		n += packedBytes(len(p.cells), len(p.starts)-1)
	}
	return n
}
