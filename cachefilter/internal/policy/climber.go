package policy

const (
	firstWindowShare = 0.04
	minWindowShare   = 0.01
	maxWindowShare   = 0.95

	marginDivisor  = 10   // a margin stands for this fraction of the entries
	maxMarginCells = 4096 // a larger one follows a sample of the keys

	// How far one return moves the window, in entries.
	marginStep = 2
	idleStep   = 0.4
	driftStep  = 0.05
	maxStep    = 0.02 // of the budget

	// The main space is idle below this yield. In a loop its yield is the part of
	// the keys that fit, and ghosts remember no loop long enough to be taken for that.
	idleYield = 0.12
)

// A climber finds the window's share of the budget by hill climbing, with the
// slope taken from keys that come back, as in ARC and Cliffhanger. A key that
// returns just after it lost at the window's end would have been a hit in a
// slightly larger window; one that returns just after it was evicted from the
// main space, in a slightly larger main space. The share moves until the two are
// equally common. This needs no count of hits, so it costs readers nothing.
type climber struct {
	share           float64
	refused, ousted margin
	entry           float64 // one entry's share of the budget

	// yield is a moving average over entries found in use in the main space (1)
	// and keys that came back from the ghosts (0).
	yield float64
}

func (c *climber) resize(entries int) {
	c.refused, c.ousted = newMargin(entries), newMargin(entries)
	c.entry = 1 / float64(max(entries, 1))
}

func (c *climber) move(entries float64) {
	step := min(max(entries*c.entry, -maxStep), maxStep)
	c.share = min(max(c.share+step, minWindowShare), maxWindowShare)
}

// slope is 1 if a larger window would have kept an arrival, -1 if a larger main
// space would, and otherwise 0.
func (c *climber) slope(hash uint64) float64 {
	switch {
	case c.refused.take(hash):
		return 1
	case c.ousted.take(hash):
		return -1
	}
	return 0
}

// climb follows a slope. A hit on a large entry counts for less, since it takes more room.
func (c *climber) climb(slope float64, smallness float32) {
	c.move(slope * marginStep * c.refused.sampling() * float64(min(smallness, 2)))
}

func (c *climber) mainHit() { c.yield += (1 - c.yield) * c.entry }

// returned covers the flat ground, where keys come back from beyond the margins.
// In a loop no window helps, so it drifts down. But if the main space earns
// next to nothing and keys come back just once, only a window can catch them.
func (c *climber) returned(once bool) {
	c.yield -= c.yield * c.entry
	if once && c.yield < idleYield {
		c.move(idleStep)
	} else {
		c.move(-driftStep)
	}
}

// A margin remembers about span recent keys: each overwrites the one in its cell.
// Only the first cells exist.
type margin struct {
	cells []uint16
	span  uint64
}

func newMargin(entries int) margin {
	span := entries / marginDivisor
	return margin{make([]uint16, min(span, maxMarginCells)), uint64(span)}
}

func (m *margin) sampling() float64 { return float64(m.span) / float64(len(m.cells)) }

func (m *margin) put(hash uint64) {
	if i := spread(hash, m.span); i < uint64(len(m.cells)) {
		m.cells[i] = mark(hash)
	}
}

func (m *margin) take(hash uint64) bool {
	i := spread(hash, m.span)
	if i >= uint64(len(m.cells)) || m.cells[i] != mark(hash) {
		return false
	}
	m.cells[i] = 0
	return true
}
