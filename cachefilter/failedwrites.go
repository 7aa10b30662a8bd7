package cachefilter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// commitGrace is how long after it returned a failed Write may still commit. A
// client that times out leaves its COMMIT on the way.
const commitGrace = time.Minute

// failedWrites has the keys whose rows may yet change with nobody to tell of it.
// It goes by hash: a collision only shortens a value's life.
type failedWrites struct {
	any atomic.Bool // written under mu

	mu      sync.Mutex
	settled map[uint64]clock.Instant // when the last failed write can no longer commit
	order   []failedWrite            // oldest first
}

type failedWrite struct {
	hash    uint64
	settled clock.Instant
}

func (f *failedWrites) add(hash uint64, now clock.Instant, loadTimeout time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.prune(now, loadTimeout)
	if f.settled == nil {
		f.settled = make(map[uint64]clock.Instant)
		f.any.Store(true)
	}
	settled := max(now.Plus(commitGrace), f.settled[hash])
	f.settled[hash], f.order = settled, append(f.order, failedWrite{hash, settled})
}

// settledAt returns when the result of a load must end, because a write that
// failed before the load began may have committed by then.
func (f *failedWrites) settledAt(hash uint64, began, now clock.Instant, loadTimeout time.Duration) clock.Instant {
	if !f.any.Load() {
		return clock.Never
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	settled := f.settled[hash]
	if f.prune(now, loadTimeout); began < settled {
		return settled
	}
	return clock.Never
}

// prune forgets the writes that settled before any running load began.
func (f *failedWrites) prune(now clock.Instant, loadTimeout time.Duration) {
	for ; len(f.order) > 0 && f.order[0].settled.Plus(loadTimeout) < now; f.order = f.order[1:] {
		if w := f.order[0]; f.settled[w.hash] == w.settled {
			delete(f.settled, w.hash)
		}
	}
	if len(f.order) == 0 {
		f.settled, f.order = nil, nil
		f.any.Store(false)
	}
}
