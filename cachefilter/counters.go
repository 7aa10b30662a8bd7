package cachefilter

import (
	"math/bits"
	"runtime"
	"sync/atomic"
	"unsafe"
)

const cacheLine = 64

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

// lookupCounters has several cache lines for each processor, so that readers
// seldom write the same one. It is nil without Metrics.
type lookupCounters [][cacheLine / 8]atomic.Uint64

func newLookupCounters() lookupCounters {
	return make(lookupCounters, min(max(64, 8<<bits.Len(uint(runtime.GOMAXPROCS(0)))), 1024))
}

// count chooses a line by the address of the goroutine's stack. That is free,
// whereas a sync.Pool, the usual way to stay on one processor's line, costs as
// much as the rest of a miss.
func (l lookupCounters) count(o outcome) {
	if len(l) > 0 {
		stack := uint32(uintptr(unsafe.Pointer(&o)) >> 11) // stacks are at least 2 KB apart
		l[uint64(stack*0x9e3779b9)*uint64(len(l))>>32][o&7].Add(1)
	}
}

func (l lookupCounters) totals() (sum [outcomes]uint64) {
	for i := range l {
		for o := range sum {
			sum[o] += l[i][o].Load()
		}
	}
	return sum
}

func (l lookupCounters) reset() {
	for i := range l {
		for o := range outcomes {
			l[i][o].Store(0)
		}
	}
}
