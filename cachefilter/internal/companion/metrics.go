package companion

import (
	"math"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
)

// Metrics corrects ristretto's metrics for the Gets that the filter ends, and for
// those that Set makes. Like [ristretto.Metrics], it may be nil.
type Metrics struct {
	raw *ristretto.Metrics

	// Ristretto's own count of misses is not used: with ownGets taken from it,
	// it could be seen to fall.
	misses  tally.Counters
	ownGets *xsync.Counter
	ownHits atomic.Uint64 // another goroutine stored the key just then
	closed  atomic.Bool

	_ [cacheLine]byte // every miss reads the fields above

	// Ristretto's KeysEvicted and CostEvicted include deletes and expiry.
	evictions, expirations, costEvicted atomic.Uint64
	rejections                          atomic.Uint64 // SetsRejected leaves out values that cost more than MaxCost

	history history
}

func newMetrics(raw *ristretto.Metrics) *Metrics {
	return &Metrics{raw: raw, misses: tally.New(), ownGets: xsync.NewCounter()}
}

func (m *Metrics) countMiss(how tally.Outcome) {
	if m != nil {
		m.misses.Count(how)
	}
}

func (m *Metrics) countOwnGet(hit bool) {
	if m == nil {
		return
	}
	m.ownGets.Inc()
	if hit {
		m.ownHits.Add(1)
	}
}

func (m *Metrics) countEviction(cost int64, expired bool) {
	switch {
	case m == nil:
	case expired:
		m.expirations.Add(1)
	default:
		m.evictions.Add(1)
		m.costEvicted.Add(uint64(max(cost, 0)))
	}
}

func (m *Metrics) countRejection() {
	if m != nil {
		m.rejections.Add(1)
	}
}

// Raw returns ristretto's own metrics, which are nil if m is.
func (m *Metrics) Raw() *ristretto.Metrics {
	if m == nil {
		return nil
	}
	return m.raw
}

// Hits is the number of the user's Gets that found a value.
func (m *Metrics) Hits() uint64 {
	if m == nil {
		return 0
	}
	own, all := m.ownHits.Load(), m.raw.Hits()
	return all - min(own, all)
}

// Misses is the number that found none, in the filter or in ristretto.
func (m *Metrics) Misses() uint64 {
	if m == nil || m.closed.Load() { // a closed ristretto counts nothing
		return 0
	}
	misses := m.misses.Totals()
	return misses[tally.Shortcut] + misses[tally.FalsePositive] + misses[tally.Unfiltered]
}

// GetsKept estimates how many of the user's Gets ristretto's sketch was told of.
func (m *Metrics) GetsKept() uint64 { return m.withoutOwnGets(m.Raw().GetsKept()) }

// GetsDropped estimates how many it was too busy to be told of.
func (m *Metrics) GetsDropped() uint64 { return m.withoutOwnGets(m.Raw().GetsDropped()) }

// withoutOwnGets takes their share from gets. Ristretto keeps and drops whole
// batches, so which were ours is not known.
func (m *Metrics) withoutOwnGets(gets uint64) uint64 {
	if gets == 0 {
		return 0
	}
	all := max(m.raw.GetsKept()+m.raw.GetsDropped(), 1)
	ownShare := min(float64(m.ownGets.Value())/float64(all), 1)
	return uint64(math.Round(float64(gets) * (1 - ownShare)))
}

// Clear sets every count to zero, other than the Totals.
func (m *Metrics) Clear() { m.resetAround(m.Raw().Clear) }

// resetAround calls reset, which zeroes ristretto's counts, and then zeroes ours.
func (m *Metrics) resetAround(reset func()) {
	if m == nil {
		reset()
		return
	}
	m.history.pause(m.sinceReset)
	defer m.history.resume()
	reset()
	m.misses.Reset()
	m.ownGets.Reset()
	for _, count := range []*atomic.Uint64{&m.ownHits, &m.evictions, &m.expirations, &m.costEvicted, &m.rejections} {
		count.Store(0)
	}
}

func (m *Metrics) close() {
	if m != nil {
		m.history.pause(m.sinceReset)
		m.closed.Store(true)
	}
}

// Totals returns the counts since New. Unlike the other methods' results, they
// never fall.
func (m *Metrics) Totals() Totals {
	if m == nil {
		return Totals{}
	}
	return m.history.totals(m.sinceReset)
}

func (m *Metrics) sinceReset() Totals {
	misses := m.misses.Totals()
	return Totals{
		Hits:             m.Hits(),
		Shortcuts:        misses[tally.Shortcut],
		FalsePositives:   misses[tally.FalsePositive],
		UnfilteredMisses: misses[tally.Unfiltered],
		Evictions:        m.evictions.Load(),
		Expirations:      m.expirations.Load(),
		Replacements:     m.raw.KeysUpdated(),
		Refusals:         m.raw.SetsDropped() + m.rejections.Load(),
		CostAdded:        uint64(max(int64(m.raw.CostAdded()), 0)), // a cheaper update subtracts, and can pass zero
		CostEvicted:      m.costEvicted.Load(),
	}
}
