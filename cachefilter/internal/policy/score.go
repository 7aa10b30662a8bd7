package policy

import "math"

const (
	// A score halves in this many turnovers.
	halfLife = 12

	// useScore is what a use adds to the score of an entry of the usual cost.
	// Scores stop at 1, so a key that was hot long ago yields to a few fresh
	// uses, and among keys that are all in steady use the most recent wins.
	useScore = 1.0 / 5

	ticksPerHalfLife = 1 << tickBits
	tickBits         = 10
	fractionBits     = 32
)

// usage is what the policy remembers of the use of an entry.
type usage struct {
	score  stamp
	usedAt moment // its arrival, or when the policy last found hits on it
}

// A stamp holds a score as the tick at which it would have been 1, so scores
// decay without being touched. Stamps wrap after 64 half-lives.
type stamp uint16

// A moment is a time in sixteenths of a tick, and wraps after 48 turnovers. Its lowest
// bit is set if the entry has never been read, nor its key been seen before.
type moment uint16

const momentBits = 4

func (m moment) asUnproven() moment { return m | 1 }
func (m moment) unproven() bool     { return m&1 != 0 }

// A clock counts time in arrivals, scaled by the size of the cache.
type clock uint64 // ticks, with fractionBits of fraction

func (c *clock) advance(arrivals, entries int) {
	const turnover = ticksPerHalfLife << fractionBits / halfLife
	*c += clock(float64(arrivals) * turnover / float64(max(entries, arrivals, 1)))
}

func (c clock) now() moment { return moment(c>>(fractionBits-momentBits)) &^ 1 }

func (c clock) since(m moment) int { return int(c.now() - m&^1) }

func (c clock) usedNow(score float32) usage { return usage{c.stamp(score), c.now()} }

// age returns the ticks that a score of 1 takes to fall to s.
func (c clock) age(s stamp) int { return int(stamp(c>>fractionBits) - s) }

// A float32 keeps its exponent above its mantissa, so its bits are a close
// enough logarithm, with 1<<23 for each doubling.
const (
	oneBits   = 127 << 23
	tickShift = 23 - tickBits
)

// score returns what a stamp is worth now, from 0 to 1.
func (c clock) score(s stamp) float32 {
	return math.Float32frombits(oneBits - uint32(c.age(s))<<tickShift)
}

// stamp is the inverse of score.
func (c clock) stamp(score float32) stamp {
	age := (oneBits - min(math.Float32bits(score), oneBits)) >> tickShift
	return stamp(c>>fractionBits) - stamp(min(age, math.MaxUint16/2))
}
