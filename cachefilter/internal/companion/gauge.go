package companion

import (
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
)

const cacheLine = 64

// A mode says what Get does with the filter.
type mode = uint32

const (
	reading   mode = iota
	skipping       // Get goes straight to ristretto
	surveying      // Get reads the filter, and records what it said
)

const (
	// A survey starts after about lossesPerSurvey losses. Readers count them
	// apart, and write a shared cache line only for a sample.
	lossesPerSurvey = 4096
	lossesPerSample = 64

	// A survey of this many Gets is right to within about 4 points.
	surveyGets = 128

	// The filter is read if it ends a quarter of the Gets. Near there it starts
	// to pay in a small cache, whose misses are the cheapest.
	shortcutsToRead = surveyGets / 4
)

// A gauge decides whether Get reads the filter.
//
// To count every Get would cost much of what the right choice saves. So each
// mode counts only its losses, the Gets that the other mode would have served
// faster: a miss while skipping, and a key that passes the filter while reading.
// Losses do not tell how many Gets went well meanwhile, so enough of them start
// a short survey of all Gets, which chooses the next mode.
//
//	reading  --losses--> surveying --many shortcuts--> reading
//	skipping --losses--> surveying --few shortcuts---> skipping
type gauge struct {
	mode   atomic.Uint32
	losses tally.Counters

	_       [cacheLine]byte // every Get reads the fields above
	samples atomic.Uint32   // of losses; it may wrap
	survey  atomic.Uint64   // shortcuts<<32 | Gets
	_       [cacheLine]byte
}

func (g *gauge) countLoss() {
	if g.losses.Tick()%lossesPerSample == 0 && g.samples.Add(1)%(lossesPerSurvey/lossesPerSample) == 0 {
		g.mode.Store(surveying)
	}
}

// record adds a Get to the survey, and ends it if that is enough. A Get that is
// recorded just after the end counts towards the next survey.
func (g *gauge) record(shortcut bool) {
	step := uint64(1)
	if shortcut {
		step += 1 << 32
	}
	counts := g.survey.Add(step)
	if uint32(counts) < surveyGets {
		return
	}
	next := skipping
	if counts>>32 >= shortcutsToRead {
		next = reading
	}
	g.mode.Store(next)
	g.survey.Store(0)
}
