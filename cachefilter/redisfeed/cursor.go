package redisfeed

import (
	"iter"
	"math"
	"slices"
	"sort"
)

// maxEarly is how many pages a follower keeps from beyond a gap. Without them, a
// follower of a busy log would find a new gap after each repair.
const maxEarly = 256

// A cursor puts the pages of one relay's log in order, and gives each byte once.
type cursor struct {
	applied uint64
	end     uint64   // the furthest position that the follower has heard of
	early   []logged // by position

	// Before this position, the log may repeat what an earlier relay gave.
	replayedUntil uint64
}

const untilFirstBarrier = math.MaxUint64

func cursorAfterHandover(safe uint64) cursor {
	return cursor{applied: safe, replayedUntil: untilFirstBarrier}
}

// add takes a page, which may be empty, and returns where it ends.
func (c *cursor) add(position uint64, p page) (end uint64) {
	l := logged{position: position, page: p}
	if c.end = max(c.end, l.end()); len(p) > 0 {
		i := sort.Search(len(c.early), func(i int) bool { return c.early[i].position > position })
		c.early = slices.Insert(c.early, i, l)
		c.early = slices.Delete(c.early, min(len(c.early), maxEarly), len(c.early))
	}
	return l.end()
}

// barrierAt notes where the log ended at a barrier that was asked of this relay.
// All that earlier relays gave was committed before that.
func (c *cursor) barrierAt(position uint64) {
	if c.replayedUntil == untilFirstBarrier {
		c.replayedUntil = position
	}
}

func (c *cursor) hasGap() bool { return c.applied < c.end }

// due yields the records that follow those applied, and whether they may be
// repeats. They count as applied once the loop's body has returned.
func (c *cursor) due() iter.Seq2[page, bool] {
	return func(yield func(page, bool) bool) {
		for len(c.early) > 0 && c.early[0].position <= c.applied {
			l, replayed := c.early[0], c.applied < c.replayedUntil
			end := l.end()
			if end <= c.applied {
				c.early = slices.Delete(c.early, 0, 1)
				continue
			}
			if replayed {
				end = min(end, c.replayedUntil)
			}
			if !yield(l.page[c.applied-l.position:end-l.position], replayed) {
				return
			}
			c.applied = end
		}
	}
}
