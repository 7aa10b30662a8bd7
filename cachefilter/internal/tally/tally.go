// Package tally counts how lookups end, without making readers share a cache line.
package tally

import (
	"math/bits"
	"runtime"
	"sync/atomic"
	"unsafe"
)

const cacheLine = 64

// An Outcome is how a lookup ended.
type Outcome uint8

// The outcomes.
const (
	Hit           Outcome = iota
	Shortcut              // a miss that the filter answered alone
	FalsePositive         // a miss that the filter let through
	Outdated              // an entry was there, but too old to serve
	NegativeHit           // counted as well as the miss before it
	Unfiltered            // a miss for which the filter was not read
	outcomes
)

// Counters has several cache lines for each processor, so that readers seldom
// write the same one. Nil Counters count nothing.
type Counters [][cacheLine / 8]atomic.Uint64

// New returns counters that are all zero.
func New() Counters {
	return make(Counters, min(max(64, 8<<bits.Len(uint(runtime.GOMAXPROCS(0)))), 1024))
}

// Count adds one lookup.
func (c Counters) Count(o Outcome) { c.Add(o, 1) }

// Add adds n lookups.
func (c Counters) Add(o Outcome, n uint64) {
	if len(c) > 0 {
		c[lineOf(&o, len(c))][o&7].Add(n)
	}
}

// Tick is for Counters that are not nil and serve only to take samples. It counts
// an event, and returns how many the calling goroutine's line has had.
func (c Counters) Tick() uint64 {
	var o Outcome
	return c[lineOf(&o, len(c))][o].Add(1)
}

// lineOf chooses a line by an address on the goroutine's stack. That is free,
// whereas a sync.Pool, the usual way to stay on one processor's line, costs as
// much as the rest of a miss.
func lineOf(local *Outcome, lines int) uint64 {
	stack := uint32(uintptr(unsafe.Pointer(local)) >> 11) // stacks are at least 2 KB apart
	return uint64(stack*0x9e3779b9) * uint64(lines) >> 32
}

// Totals returns the number of lookups with each outcome.
func (c Counters) Totals() (sum [outcomes]uint64) {
	for i := range c {
		for o := range sum {
			sum[o] += c[i][o].Load()
		}
	}
	return sum
}

// Reset sets every count to zero.
func (c Counters) Reset() {
	for i := range c {
		for o := range outcomes {
			c[i][o].Store(0)
		}
	}
}
