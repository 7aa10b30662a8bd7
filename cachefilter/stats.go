package cachefilter

import (
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// Stats describes a cache. The counters only grow; Clear does not reset them.
type Stats struct {
	// Lookups by Get, GetOrLoad and GetOrLoadMany. Zero without Config.Metrics.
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

	Loads        uint64        // calls of a loader, refreshes included
	LoadFailures uint64        // those that failed; ErrNotFound is no failure
	LoadTime     time.Duration // total

	Entries   int
	Negatives int // remembered absences
	Cost      int64
	MaxCost   int64

	Filter segmented.Stats // of the cached keys
	Guard  guard.Stats     // of the Source's keys
}

// An outcome is how a lookup ended.
type outcome uint8

const (
	hit outcome = iota
	shortcut
	falsePositive
	outdated    // an entry was there, but too old to serve
	negativeHit // counted as well as the miss before it
	outcomes
)

// lookupCounters are striped, so that readers on different cores do not contend.
type lookupCounters [outcomes]*xsync.Counter

func newLookupCounters() *lookupCounters {
	counters := new(lookupCounters)
	for i := range counters {
		counters[i] = xsync.NewCounter()
	}
	return counters
}

// count does nothing on nil.
func (l *lookupCounters) count(o outcome) {
	if l != nil {
		l[o].Add(1)
	}
}

func (l *lookupCounters) total(o outcome) uint64 { return uint64(l[o].Value()) }

// counts is guarded by Cache.mu.
type counts struct {
	exits               [causes]uint64
	loads, loadFailures uint64
	loadTime            time.Duration
}

// Stats returns the cache's counters and state.
func (c *Cache[K, V]) Stats() Stats {
	c.mu.Lock()
	t := c.contents.Load()
	s := Stats{
		Evictions:    c.counts.exits[Evicted],
		Expirations:  c.counts.exits[Expired],
		Replacements: c.counts.exits[Replaced],
		Deletions:    c.counts.exits[Deleted],
		Clearances:   c.counts.exits[Cleared],
		Loads:        c.counts.loads,
		LoadFailures: c.counts.loadFailures,
		LoadTime:     c.counts.loadTime,
		Entries:      t.len,
		Negatives:    c.negatives.order.len,
		Cost:         c.policy.cost(),
		MaxCost:      c.policy.maxCost,
		Filter:       t.filter.Load().Stats(),
	}
	c.mu.Unlock()

	if n := c.lookups; n != nil {
		s.Hits, s.NegativeHits = n.total(hit), n.total(negativeHit)
		s.Shortcuts, s.FalsePositives = n.total(shortcut), n.total(falsePositive)
		s.Misses = s.Shortcuts + s.FalsePositives + n.total(outdated)
	}
	if c.guard != nil {
		s.Guard = c.guard.Stats()
	}
	return s
}
