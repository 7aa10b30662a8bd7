package cachefilter

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/dgraph-io/ristretto/v2/z"
	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
)

// RistrettoMetrics has the methods of [ristretto.Metrics], and like it may be
// nil. A Get that the filter ended counts as a miss. The Gets that [Ristretto]
// makes for itself, before the Set of a new key, are left out.
type RistrettoMetrics struct {
	counts *ristretto.Metrics

	// Ristretto's own count of misses is not used: with ownGets taken from it,
	// it could be seen to fall.
	misses  tally.Counters // all as shortcut
	ownGets *xsync.Counter
	ownHits atomic.Uint64 // another goroutine stored the key just then
	closed  atomic.Bool
}

func newRistrettoMetrics(counts *ristretto.Metrics) *RistrettoMetrics {
	return &RistrettoMetrics{counts: counts, misses: tally.New(), ownGets: xsync.NewCounter()}
}

func (m *RistrettoMetrics) countMiss() {
	if m != nil {
		m.misses.Count(tally.Shortcut)
	}
}

func (m *RistrettoMetrics) countOwnGet(hit bool) {
	if m == nil {
		return
	}
	m.ownGets.Inc()
	if hit {
		m.ownHits.Add(1)
	}
}

func (m *RistrettoMetrics) close() {
	if m != nil {
		m.closed.Store(true)
	}
}

// unfiltered returns ristretto's counts, which are nil if m is.
func (m *RistrettoMetrics) unfiltered() *ristretto.Metrics {
	if m == nil {
		return nil
	}
	return m.counts
}

// Hits is the number of Gets that found a value.
func (m *RistrettoMetrics) Hits() uint64 {
	if m == nil {
		return 0
	}
	own, all := m.ownHits.Load(), m.counts.Hits()
	return all - min(own, all)
}

// Misses is the number of Gets that found none, in the filter or in ristretto.
func (m *RistrettoMetrics) Misses() uint64 {
	if m == nil || m.closed.Load() { // a closed ristretto counts nothing
		return 0
	}
	return m.misses.Totals()[tally.Shortcut]
}

// Ratio is the share of Gets that found a value.
func (m *RistrettoMetrics) Ratio() float64 {
	hits := m.Hits()
	return float64(hits) / float64(max(hits+m.Misses(), 1))
}

// GetsKept is the number of Gets that ristretto's frequency sketch was told of.
// Those that the filter ended are neither kept nor dropped.
func (m *RistrettoMetrics) GetsKept() uint64 { return m.withoutOwnGets(m.unfiltered().GetsKept()) }

// GetsDropped is the number of Gets that the sketch was too busy to be told of.
func (m *RistrettoMetrics) GetsDropped() uint64 {
	return m.withoutOwnGets(m.unfiltered().GetsDropped())
}

// withoutOwnGets takes their share from gets. Ristretto keeps and drops whole
// batches, so which were ours is not known.
func (m *RistrettoMetrics) withoutOwnGets(gets uint64) uint64 {
	if gets == 0 {
		return 0
	}
	all := max(m.counts.GetsKept()+m.counts.GetsDropped(), 1)
	ownShare := min(float64(m.ownGets.Value())/float64(all), 1)
	return uint64(math.Round(float64(gets) * (1 - ownShare)))
}

// KeysAdded is [ristretto.Metrics.KeysAdded].
func (m *RistrettoMetrics) KeysAdded() uint64 { return m.unfiltered().KeysAdded() }

// KeysUpdated is [ristretto.Metrics.KeysUpdated].
func (m *RistrettoMetrics) KeysUpdated() uint64 { return m.unfiltered().KeysUpdated() }

// KeysEvicted is [ristretto.Metrics.KeysEvicted].
func (m *RistrettoMetrics) KeysEvicted() uint64 { return m.unfiltered().KeysEvicted() }

// CostAdded is [ristretto.Metrics.CostAdded].
func (m *RistrettoMetrics) CostAdded() uint64 { return m.unfiltered().CostAdded() }

// CostEvicted is [ristretto.Metrics.CostEvicted].
func (m *RistrettoMetrics) CostEvicted() uint64 { return m.unfiltered().CostEvicted() }

// SetsDropped is [ristretto.Metrics.SetsDropped].
func (m *RistrettoMetrics) SetsDropped() uint64 { return m.unfiltered().SetsDropped() }

// SetsRejected is [ristretto.Metrics.SetsRejected].
func (m *RistrettoMetrics) SetsRejected() uint64 { return m.unfiltered().SetsRejected() }

// LifeExpectancySeconds is [ristretto.Metrics.LifeExpectancySeconds].
func (m *RistrettoMetrics) LifeExpectancySeconds() *z.HistogramData {
	return m.unfiltered().LifeExpectancySeconds()
}

// Clear sets every count to zero.
func (m *RistrettoMetrics) Clear() {
	if m == nil {
		return
	}
	m.counts.Clear()
	m.misses.Reset()
	m.ownGets.Reset()
	m.ownHits.Store(0)
}

// String has the format of [ristretto.Metrics.String].
func (m *RistrettoMetrics) String() string {
	if m == nil {
		return ""
	}
	hits, misses := m.Hits(), m.Misses()
	return fmt.Sprintf("hit: %d miss: %d keys-added: %d keys-updated: %d keys-evicted: %d cost-added: %d cost-evicted: %d "+
		"sets-dropped: %d sets-rejected: %d gets-dropped: %d gets-kept: %d gets-total: %d hit-ratio: %.2f",
		hits, misses, m.KeysAdded(), m.KeysUpdated(), m.KeysEvicted(), m.CostAdded(), m.CostEvicted(),
		m.SetsDropped(), m.SetsRejected(), m.GetsDropped(), m.GetsKept(), hits+misses, m.Ratio())
}
