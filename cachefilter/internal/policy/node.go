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

// A Node is the part of an entry that the policy sees.
type Node struct {
	ID    ID            // fixed before the entry is published
	state atomic.Uint64 // | cost - 1 (60) | the policy's (2) | hits (2) |
}

const (
	maxHits   = 3
	costShift = 4
	usageMask = 1<<costShift - 1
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

// Inherit gives a new node the standing of the one that it replaces.
func (n *Node) Inherit(old *Node) {
	if usage := old.state.Load() & usageMask; usage != 0 {
		n.state.Store(n.state.Load() | usage)
	}
}

// Ranks is the number of values of [Node.Rank].
const Ranks = maxHits + 1

// Rank is higher for an entry that is more worth keeping.
func (n *Node) Rank() int { return int(n.state.Load() & maxHits) }
