package cachefilter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

// failedWrites has the keys whose rows may yet change with nobody to tell of it.
// It goes by hash: a collision only shortens a value's life.
type failedWrites struct {
	keep time.Duration // until every load that began in the grace has ended
	any  atomic.Bool   // written under mu

	// The maps say when a key's last failed write can no longer commit. Dropping
	// the older one whole takes no time, however long an outage was.
	mu           sync.Mutex
	newer, older map[uint64]clock.Instant
	rotateAt     clock.Instant
}

func (f *failedWrites) add(hash uint64, now clock.Instant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rotate(now)
	if f.newer == nil {
		f.newer = make(map[uint64]clock.Instant)
		f.any.Store(true)
	}
	f.newer[hash] = max(now.Plus(doubt.CommitGrace), f.newer[hash])
}

// settledAt returns when the result of a load must end, because a write that
// failed before the load began may have committed by then.
func (f *failedWrites) settledAt(hash uint64, began, now clock.Instant) clock.Instant {
	if !f.any.Load() {
		return clock.Never
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	settled := max(f.newer[hash], f.older[hash])
	f.rotate(now)
	if began < settled {
		return settled
	}
	return clock.Never
}

func (f *failedWrites) rotate(now clock.Instant) {
	if now >= f.rotateAt {
		f.newer, f.older, f.rotateAt = nil, f.newer, now.Plus(f.keep)
		f.any.Store(f.older != nil)
	}
}
