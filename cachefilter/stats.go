package cachefilter

import (
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// Stats describes a cache. The counters only grow; Clear does not reset them.
// [Ristretto.Stats] fills the fields that apply.
type Stats struct {
	// Lookups by Get and the methods that load. Zero without Config.Metrics.
	Hits           uint64
	Misses         uint64
	Shortcuts      uint64 // misses that the filter answered alone
	FalsePositives uint64 // misses that the filter let through to the index
	NegativeHits   uint64 // misses answered by a remembered absence

	// Values that left, by Cause.
	Evictions    uint64
	Expirations  uint64
	Replacements uint64
	Deletions    uint64
	Clearances   uint64

	CostAdded   uint64 // of all the values stored
	CostEvicted uint64 // of those that left as Evicted
	Refusals    uint64 // values that were not stored, for the causes that Set lists

	Loads        uint64        // calls of a loader, refreshes included
	LoadFailures uint64        // those that failed; ErrNotFound is no failure
	LoadTime     time.Duration // total
	Refreshes    uint64        // keys reloaded in the background, or tried
	StaleAnswers uint64        // values served under StaleIfError
	QueuedLoads  int           // calls that wait now for a place among MaxLoads

	Entries   int
	Negatives int // remembered absences
	Cost      int64
	MaxCost   int64

	Filter segmented.Stats // of the cached keys
	Guard  guard.Stats     // of the Source's keys
}

// Stats returns the cache's counters and state. Beside other calls, they belong
// to no single instant.
func (c *Cache[K, V]) Stats() Stats {
	t, loads, lookups := c.totals(), c.loads.Stats(), c.lookups.Totals()
	s := Stats{
		Hits:           lookups[tally.Hit],
		Misses:         lookups[tally.Shortcut] + lookups[tally.FalsePositive] + lookups[tally.Outdated],
		Shortcuts:      lookups[tally.Shortcut],
		FalsePositives: lookups[tally.FalsePositive],
		NegativeHits:   lookups[tally.NegativeHit],

		Evictions:    t.Left[Evicted],
		Expirations:  t.Left[Expired],
		Replacements: t.Left[Replaced],
		Deletions:    t.Left[Deleted],
		Clearances:   t.Left[Cleared],
		CostAdded:    t.CostAdded,
		CostEvicted:  t.CostEvicted,
		Refusals:     c.refusals.Load(),

		Loads:        loads.Loads,
		LoadFailures: loads.Failures,
		LoadTime:     loads.Time,
		Refreshes:    loads.Refreshes,
		StaleAnswers: c.staleAnswers.Load(),
		QueuedLoads:  loads.Queued,

		Entries:   t.Entries,
		Negatives: t.Absences,
		Cost:      t.Cost,
		MaxCost:   c.MaxCost(),
		Filter:    c.store.FilterStats(),
	}
	if c.guard != nil {
		s.Guard = c.guard.Stats()
	}
	return s
}
