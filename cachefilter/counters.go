package cachefilter

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"

const cacheLine = 64

const (
	hit           = tally.Hit
	shortcut      = tally.Shortcut
	falsePositive = tally.FalsePositive
	outdated      = tally.Outdated
	negativeHit   = tally.NegativeHit
)

// lookupCounters is nil without Metrics.
type lookupCounters tally.Counters

func newLookupCounters() lookupCounters { return lookupCounters(tally.New()) }

func (l lookupCounters) count(o tally.Outcome) { tally.Counters(l).Count(o) }

func (l lookupCounters) totals() [tally.Unfiltered + 1]uint64 { return tally.Counters(l).Totals() }
