package guard

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// pins is the set of keys whose writes the filter may not reflect yet. It holds
// hashes, so it keeps none of a caller's memory. Guard.mu guards its changes;
// has needs no lock.
type pins struct {
	count    atomic.Int64
	held     *xsync.MapOf[uint64, int]
	finished timeline // writes that have returned
}

func (p *pins) has(hash uint64) bool {
	if p.count.Load() == 0 {
		return false
	}
	_, ok := p.held.Load(hash)
	return ok
}

func (p *pins) add(hash uint64)     { p.adjust(hash, +1) }
func (p *pins) release(hash uint64) { p.adjust(hash, -1) }

func (p *pins) adjust(hash uint64, by int) {
	p.held.Compute(hash, func(n int, _ bool) (int, bool) { return n + by, n+by == 0 })
	p.count.Add(int64(by))
}

func (p *pins) releaseBefore(t clock.Instant) { p.finished.dropBefore(t, p.release) }

// A timeline is a queue of writes, oldest first.
type timeline []timedWrite

type timedWrite struct {
	hash uint64
	at   clock.Instant
}

func (t *timeline) add(hash uint64, at clock.Instant) { *t = append(*t, timedWrite{hash, at}) }

func (t *timeline) dropBefore(at clock.Instant, dropped func(hash uint64)) {
	for len(*t) > 0 && (*t)[0].at < at {
		dropped((*t)[0].hash)
		*t = (*t)[1:]
	}
	if len(*t) == 0 {
		*t = nil // frees what a burst took
	}
}
