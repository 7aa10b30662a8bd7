package store

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/concurrent"
)

const (
	maxMeanFill = 5 // entries a bucket; probes grow long above it

	// A filter's capacity, for each bucket. One that is nearly full makes each
	// add move several other entries, so it has more than it will hold.
	filterPlaces = maxMeanFill + 1

	minBuckets  = 2
	resizeChunk = 32 // buckets
)

// An index is a stripe's current table. Its methods need the stripe's lock.
//
// The filter could grow by itself, but one that never split is faster and has
// fewer false positives, and here the keys are at hand to build another.
type index[K comparable, V any] struct {
	atomic.Pointer[table[K, V]]
}

func (x *index[K, V]) insert(e *Entry[K, V], l Lifetimes) {
	for t := x.Load(); !t.insert(e, l); t = x.Load() {
		buckets := minBuckets
		if t != nil {
			buckets = grown(len(t.buckets))
		}
		x.resize(buckets, l)
	}
}

func grown(buckets int) int { return buckets + buckets/2 }

func (x *index[K, V]) remove(at position, hash uint64, l Lifetimes) {
	t := x.Load()
	t.remove(at, hash)
	if t.len < len(t.buckets)*3/4 && len(t.buckets) > 4*minBuckets {
		x.resize(max(2*t.len/maxMeanFill, minBuckets), l)
	}
}

// resize replaces the table by a copy with at least so many buckets.
func (x *index[K, V]) resize(buckets int, l Lifetimes) {
	old := x.Load()
	next := newTable[K, V](buckets)
	if old != nil {
		for part := range slices.Chunk(old.buckets, resizeChunk) {
			prefetchEntries(part) // otherwise each is a cache miss of its own, under the stripe's lock
			for e := range entriesOf(part) {
				if !next.insert(e, l) { // the filter was unlucky
					x.resize(grown(buckets), l)
					return
				}
			}
		}
	}
	x.Store(next)
}

func newTable[K comparable, V any](buckets int) *table[K, V] {
	filter, err := concurrent.New(buckets * filterPlaces)
	if err != nil {
		panic(fmt.Sprintf("cachefilter: too many entries in one stripe: %v", err))
	}
	return &table[K, V]{filter: *filter, buckets: make([]bucket[K, V], buckets)}
}
