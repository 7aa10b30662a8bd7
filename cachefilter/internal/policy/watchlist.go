package policy

import (
	"math/bits"
	"sync/atomic"
)

// Watches reports whether the policy may want to hear of a miss of this hash. It
// takes no lock and writes nothing.
func (p *Policy) Watches(hash uint64) bool {
	w := p.tuner.published.Load()
	return w != nil && matches(w.cell(hash).Load(), hash)
}

// Missed says that a watched key was asked for and not found. It takes no lock. The
// policy acts on it at the next arrival. If that is slow to come, readers stop looking.
func (p *Policy) Missed(hash uint64) {
	if w := p.tuner.published.Load(); w != nil {
		if i := w.missCount.Add(1) - 1; i < uint32(len(w.misses)) {
			w.misses[i].Store(hash)
		} else {
			p.tuner.published.Store(nil)
		}
	}
}

// A watchlist holds the keys that the tuner is waiting to see asked for. Each has one
// cell, and overwrites any other key there. The cell says where the tuner keeps the rest:
//
//	| tag from the hash (8) | index of a duel (12) | index in the margins (12) |
//
// Tags collide and indexes go out of date, so the tuner compares the whole hash.
type watchlist struct {
	cells     []atomic.Uint32 // a power of two of them
	_         [cacheLine]byte // every miss reads the above
	missCount atomic.Uint32
	misses    []atomic.Uint64
}

const (
	marginShift, duelShift, tagShift = 0, 12, 24
	indexMask                        = 1<<12 - 1

	maxMisses = 256
)

// newWatchlist returns one in which few of so many keys share a cell.
func newWatchlist(keys int) *watchlist {
	return &watchlist{cells: make([]atomic.Uint32, 2<<bits.Len(uint(keys))), misses: make([]atomic.Uint64, min(keys/2, maxMisses))}
}

func (w *watchlist) cell(hash uint64) *atomic.Uint32 { return &w.cells[int(hash>>32)&(len(w.cells)-1)] }

func matches(cell uint32, hash uint64) bool { return cell^uint32(hash) < 1<<tagShift }

// add sets one of a key's indexes, and keeps the other.
func (w *watchlist) add(hash uint64, shift, index int) {
	cell := w.cell(hash).Load()
	if !matches(cell, hash) {
		cell = uint32(hash) >> tagShift << tagShift
	}
	w.cell(hash).Store(cell&^(indexMask<<shift) | uint32(index)<<shift)
}

func (w *watchlist) find(hash uint64) (margin, duel int, found bool) {
	if w == nil {
		return 0, 0, false
	}
	cell := w.cell(hash).Load()
	return int(cell >> marginShift & indexMask), int(cell >> duelShift & indexMask), matches(cell, hash)
}

// takeMisses acts on what readers have reported, and lets them report again. It may
// lose a report that is under way, and take an old one again, which does no harm.
func (t *tuner) takeMisses() {
	if w := t.watchlist; w != nil && w.missCount.Load() > 0 {
		for i := range min(int(w.missCount.Swap(0)), len(w.misses)) {
			t.asked(w.misses[i].Load(), true)
		}
	}
	if t.published.Load() != t.watchlist {
		t.published.Store(t.watchlist)
	}
}
