package cachefilter

import (
	"fmt"

	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/companion"
)

// RistrettoMetrics has the methods of ristretto's Metrics, and like it may be
// nil. A Get that the filter ended counts as a miss. The Gets that [Ristretto]
// makes for itself, before the Set of a new key, are left out.
type RistrettoMetrics companion.Metrics

func (m *RistrettoMetrics) inner() *companion.Metrics { return (*companion.Metrics)(m) }

// Hits is the number of Gets that found a value.
func (m *RistrettoMetrics) Hits() uint64 { return m.inner().Hits() }

// Misses is the number of Gets that found none, in the filter or in ristretto.
func (m *RistrettoMetrics) Misses() uint64 { return m.inner().Misses() }

// Ratio is the share of Gets that found a value.
func (m *RistrettoMetrics) Ratio() float64 {
	hits := m.Hits()
	return float64(hits) / float64(max(hits+m.Misses(), 1))
}

// GetsKept is the number of Gets that ristretto's frequency sketch was told of.
// Those that the filter ended are neither kept nor dropped.
func (m *RistrettoMetrics) GetsKept() uint64 { return m.inner().GetsKept() }

// GetsDropped is the number of Gets that the sketch was too busy to be told of.
func (m *RistrettoMetrics) GetsDropped() uint64 { return m.inner().GetsDropped() }

// KeysAdded is [github.com/dgraph-io/ristretto/v2.Metrics.KeysAdded].
func (m *RistrettoMetrics) KeysAdded() uint64 { return m.inner().Raw().KeysAdded() }

// KeysUpdated is [github.com/dgraph-io/ristretto/v2.Metrics.KeysUpdated].
func (m *RistrettoMetrics) KeysUpdated() uint64 { return m.inner().Raw().KeysUpdated() }

// KeysEvicted is [github.com/dgraph-io/ristretto/v2.Metrics.KeysEvicted].
func (m *RistrettoMetrics) KeysEvicted() uint64 { return m.inner().Raw().KeysEvicted() }

// CostAdded is [github.com/dgraph-io/ristretto/v2.Metrics.CostAdded].
func (m *RistrettoMetrics) CostAdded() uint64 { return m.inner().Raw().CostAdded() }

// CostEvicted is [github.com/dgraph-io/ristretto/v2.Metrics.CostEvicted].
func (m *RistrettoMetrics) CostEvicted() uint64 { return m.inner().Raw().CostEvicted() }

// SetsDropped is [github.com/dgraph-io/ristretto/v2.Metrics.SetsDropped].
func (m *RistrettoMetrics) SetsDropped() uint64 { return m.inner().Raw().SetsDropped() }

// SetsRejected is [github.com/dgraph-io/ristretto/v2.Metrics.SetsRejected].
func (m *RistrettoMetrics) SetsRejected() uint64 { return m.inner().Raw().SetsRejected() }

// LifeExpectancySeconds is [github.com/dgraph-io/ristretto/v2.Metrics.LifeExpectancySeconds].
func (m *RistrettoMetrics) LifeExpectancySeconds() *z.HistogramData {
	return m.inner().Raw().LifeExpectancySeconds()
}

// Clear sets every count to zero. It leaves [Ristretto.Stats] as they are.
func (m *RistrettoMetrics) Clear() { m.inner().Clear() }

// String has the format of [github.com/dgraph-io/ristretto/v2.Metrics.String].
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
