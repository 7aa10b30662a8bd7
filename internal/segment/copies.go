package segment

// copies counts the repeats of entries that are in a slot or the stash. An
// entry's repeats are deleted before the entry itself, so there is at most one
// count for each entry, and a lookup can ignore them all.
type copies struct {
	counts map[entryID]uint64
	peak   int // a Go map keeps the memory of its largest size
}

const (
	smallMap      = 8   // entries in the smallest Go map
	smallMapBytes = 192 // its size
	mapEntryBytes = 28  // mean cost of an entry in a larger one
)

// add stops at maxCount, which is more than deletes can ever use up.
func (c *copies) add(id entryID, n uint64) {
	if c.counts == nil {
		c.counts = make(map[entryID]uint64)
	}
	c.counts[id] = min(c.counts[id]+n, maxCount)
	c.peak = max(c.peak, len(c.counts))
}

// take removes one repeat and reports whether there was one.
func (c *copies) take(id entryID) bool {
	switch c.counts[id] {
	case 0:
		return false
	case 1:
		delete(c.counts, id)
		if len(c.counts) == 0 && c.peak > smallMap {
			*c = copies{}
		}
	default:
		c.counts[id]--
	}
	return true
}

func (c *copies) bytes() int {
	if c.peak == 0 {
		return 0
	}
	return max(smallMapBytes, c.peak*mapEntryBytes)
}
