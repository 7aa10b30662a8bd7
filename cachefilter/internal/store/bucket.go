package store

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

// The bits of a hash serve three ends, and the filter mixes all of them anew.
//
//	| stripe (8) | bucket (32) | tag (8) | zero, for an ID's serial (16) |
const (
	stripeShift = 56
	bucketShift = 24
	tagShift    = 16
)

const bucketSlots = 7

// A bucket fills a cache line. Its control word has a tag for each slot, zero
// if the slot is empty, and counts the entries that found the bucket full and
// went on to the next. A probe ends at a bucket that none has passed, so
// deletes need no tombstones.
//
//	| passed | tag 6 | tag 5 | tag 4 | tag 3 | tag 2 | tag 1 | tag 0 |
type bucket[K comparable, V any] struct {
	control atomic.Uint64
	slots   [bucketSlots]atomic.Pointer[Entry[K, V]]
}

const (
	tagLowBits  = 0x0001010101010101
	tagHighBits = 0x0080808080808080
	onePassed   = 1 << 56
	manyPassed  = 0xff * onePassed // a count that reaches this stays
)

func tagOf(hash uint64) uint64 { return hash>>tagShift&0x7f | 0x80 }

// tagged marks the high bit of each slot that may hold the hash.
func tagged(control, hash uint64) uint64 {
	diff := control ^ tagOf(hash)*tagLowBits
	return (diff - tagLowBits) &^ diff & tagHighBits
}

// occupied marks the high bit of each slot that holds an entry.
func occupied(control uint64) uint64 { return control & tagHighBits }

func firstMarked(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// homeOf returns the first of n buckets in which to look for a hash.
func homeOf(hash uint64, n int) int { return int(uint64(uint32(hash>>bucketShift)) * uint64(n) >> 32) }

// after returns the bucket that follows i, among n.
func after(i, n int) int {
	if i+1 == n {
		return 0
	}
	return i + 1
}

func entriesOf[K comparable, V any](buckets []bucket[K, V]) iter.Seq[*Entry[K, V]] {
	return func(yield func(*Entry[K, V]) bool) {
		for i := range buckets {
			b := &buckets[i]
			for marks := occupied(b.control.Load()); marks != 0; marks &= marks - 1 {
				if e := b.slots[firstMarked(marks)].Load(); e != nil && !yield(e) {
					return
				}
			}
		}
	}
}
