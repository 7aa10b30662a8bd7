package segment

// lanes holds the masks that compare all the slots of a group at once. With
// four lanes of 16 bits:
//
//	low       0001 0001 0001 0001
//	high      8000 8000 8000 8000
//	tailHigh  0080 0080 0080 0080   zero without a marker
//
// A verdict is a word in which the high bit of a lane is clear if the lane
// passed a test. Only the lowest such lane is exact, since a borrow can affect
// the lanes above it. Verdicts combine with &. Bits beyond the last lane of a
// word are ignored.
//
// The formulas use ^(x - low) == (low - 1) - x, which saves an instruction
// where the processor has no and-not.
type lanes struct {
	low, lowLess1, high, tailHigh uint64
}

func newLanes(count, width uint64, hasMarker bool) lanes {
	var m lanes
	for i := range count {
		m.low |= 1 << (i * width)
	}
	m.lowLess1, m.high = m.low-1, m.low<<(width-1)
	if hasMarker {
		m.tailHigh = m.high >> TagBits
	}
	return m
}

// spread puts fp in every lane.
func (m *lanes) spread(fp uint32) uint64 { return uint64(fp) * m.low }

// isZero gives the verdict on which lanes are zero.
func (m *lanes) isZero(word uint64) uint64 { return (m.lowLess1 - word) | word }

// isPrefix gives the verdict on which lanes of word equal those of want down to
// their own marker bit.
//
//	word      tttttttt bcd10000
//	compared  11111111 11100000
//
// Setting tailHigh leaves a marker in place, and stops the borrow in an empty
// lane, which then fails on its zero tag.
func (m *lanes) isPrefix(word, want uint64) uint64 {
	marked := word | m.tailHigh
	compared := marked ^ (m.lowLess1 - marked)
	return m.isZero((word ^ want) & compared)
}

// passed returns the high bits of the lanes that passed.
func (m *lanes) passed(verdict uint64) uint64 { return m.high &^ verdict }

// anyPassed reports whether a lane passed.
func (m *lanes) anyPassed(verdict uint64) bool { return verdict&m.high != m.high }

// empty returns the high bits of the lanes that are zero.
func (m *lanes) empty(word uint64) uint64 { return m.passed(m.isZero(word)) }

// nonzero returns the high bits of the lanes that are not zero. No carry leaves
// a lane, so it is exact in all of them.
func (m *lanes) nonzero(word uint64) uint64 {
	below := m.high - m.low
	return (word&below + below | word) & m.high
}
