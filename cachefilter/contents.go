package cachefilter

import (
	"fmt"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/segmented"
)

const firstFilterCapacity = 1 << 10

// contents keeps the index and the filter of its keys in step: one filter entry
// for each key, added before the key is indexed and deleted after it is gone.
// Its methods that write need Cache.mu.
//
// The filter could grow by itself, but one that never split is faster and has
// fewer false positives. So it is rebuilt from the index when it is full or
// mostly empty, one shard for each write, while the old one goes on answering.
type contents[K comparable, V any] struct {
	filter atomic.Pointer[segmented.Filter]
	index  index[K, V]

	len      int
	capacity int               // of next, or else of filter
	next     *segmented.Filter // has the keys of the shards below copied
	copied   uint64
}

func newContents[K comparable, V any]() *contents[K, V] {
	t := &contents[K, V]{capacity: firstFilterCapacity}
	t.filter.Store(newFilter(t.capacity))
	return t
}

func (t *contents[K, V]) insert(e *entry[K, V]) {
	t.refit()
	must(t.filter.Load().AddHash(e.hash))
	if t.inNext(e) {
		must(t.next.AddHash(e.hash))
	}
	t.index.insert(e)
	t.len++
}

func (t *contents[K, V]) remove(e *entry[K, V]) {
	t.index.remove(e)
	t.filter.Load().DeleteHash(e.hash)
	if t.inNext(e) {
		t.next.DeleteHash(e.hash)
	}
	t.len--
	t.refit()
}

// refit starts or continues a rebuild of the filter, if its size is wrong.
func (t *contents[K, V]) refit() {
	if t.next == nil && (t.len >= t.capacity || t.len < t.capacity/8 && t.capacity > firstFilterCapacity) {
		t.capacity = max(2*t.len, firstFilterCapacity)
		t.next, t.copied = newFilter(t.capacity), 0
	}
	if t.next != nil {
		t.copyShard()
	}
}

func (t *contents[K, V]) inNext(e *entry[K, V]) bool {
	return t.next != nil && shardOf(e.hash) < t.copied
}

func (t *contents[K, V]) copyShard() {
	for e := range t.index.entriesOf(int(t.copied)) {
		must(t.next.AddHash(e.hash))
	}
	if t.copied++; t.copied == indexShards {
		t.filter.Store(t.next)
		t.next = nil
	}
}

func newFilter(capacity int) *segmented.Filter {
	f, err := segmented.New(segmented.Config{Capacity: capacity})
	must(err)
	return f
}

// must is for errors that cannot happen: the filter is replaced long before it
// is full, and memory ends before its limit on capacity does.
func must(err error) {
	if err != nil {
		panic(fmt.Sprintf("cachefilter: internal error: %v", err))
	}
}
