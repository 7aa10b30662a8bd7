package policy

import "sync/atomic"

// MaxCost bounds a cost and the budget, so that sums of costs cannot overflow.
const MaxCost = 1 << 60

// An ID names one stay of a key in the cache, at one cost. A key that is deleted
// and set again gets another, so its old place in a queue leads nowhere.
//
//	| the key's hash (48) | serial (16) |
//
// Serials wrap, so on rare occasions an ID is used again.
type ID uint64

// HashMask selects the bits of a hash that an ID keeps.
const HashMask = 1<<64 - 1<<16

// NewID joins a hash, whose other bits are zero, to a serial.
func NewID(hash uint64, serial uint16) ID { return ID(hash) | ID(serial) }

// Hash returns the key's hash.
func (id ID) Hash() uint64 { return uint64(id) & HashMask }

// A Node is the part of an entry that the policy sees. Its hits are those since
// the policy last looked. Its credit sums up earlier ones for Rank and Inherit,
// which cannot reach the entry's score in its queue.
type Node struct {
	ID    ID            // fixed before the entry is published
	state atomic.Uint64 // | cost - 1 (60) | credit (2) | hits (2) |
}

const (
	maxHits     = 3
	creditShift = 2
	costShift   = 4
	countsMask  = 1<<costShift - 1
)

// SetCost gives a new node its cost, from 1 to MaxCost.
func (n *Node) SetCost(cost int64) {
	if cost > 1 { // the usual cost needs no atomic store
		n.state.Store(uint64(cost-1) << costShift)
	}
}

// Cost returns the entry's cost.
func (n *Node) Cost() int64 { return int64(n.state.Load()>>costShift) + 1 }

// Touch counts a hit. It stops writing at maxHits, so that cores can share a hot entry.
func (n *Node) Touch() {
	if state := n.state.Load(); state&maxHits < maxHits {
		n.state.CompareAndSwap(state, state+1)
	}
}

// Inherit gives a new node, after SetCost, the standing of the one that it replaces.
// The write counts as a hit unless there is one already, since a read often comes just before it.
func (n *Node) Inherit(old *Node) {
	was, state := old.state.Load(), n.state.Load()
	counts := was & countsMask
	if was>>costShift != state>>costShift { // a new ID, whose score may be lost
		counts = min(counts&maxHits+counts>>creditShift, maxHits)
	}
	if counts&maxHits == 0 {
		counts++
	}
	n.state.Store(state | counts)
}

// Ranks is the number of values of [Node.Rank].
const Ranks = 2*maxHits + 1

// Rank is higher for an entry that is more worth keeping, and 0 for one that is not in use.
func (n *Node) Rank() int {
	counts := n.state.Load() & countsMask
	return int(counts&maxHits + counts>>creditShift)
}

func (n *Node) hits() int { return int(n.state.Load() & maxHits) }

// takeHits returns the hits and turns them into credit. With none, the credit drops by one.
func (n *Node) takeHits() int {
	state := n.state.Load()
	hits, credit := state&maxHits, state&countsMask>>creditShift
	switch {
	case hits > 0:
		credit = min(credit+hits, maxHits)
	case credit > 0:
		credit--
	default:
		return 0
	}
	// If a hit comes between, nothing is lost: these count once more next time.
	n.state.CompareAndSwap(state, state&^countsMask|credit<<creditShift)
	return int(hits)
}
