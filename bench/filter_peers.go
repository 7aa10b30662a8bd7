package main

import (
	"sync"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/cespare/xxhash/v2"
	panmari "github.com/panmari/cuckoofilter"
	seiflotfy "github.com/seiflotfy/cuckoofilter"
	boom "github.com/tylertreat/BoomFilters"

	"github.com/cuckoocache/cuckoocache/segmented"
)

const ours = "cuckoocache"

// fullRate is the rate of our default filter at its Capacity. The Bloom filters
// are set to it.
const fullRate = 0.00023

// A filter runs an operation over keys and counts the successes. remove is nil
// where there is none.
type filter struct {
	add, contains, remove func([][]byte) int
}

type filterPeer struct {
	name string
	open func(capacity int) filter
}

func newSegmented(c segmented.Config) filter { return segmentedFilter(must(segmented.New(c))) }

//go:noinline
func segmentedFilter(f *segmented.Filter) filter {
	return filter{
		func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Add(k) == nil }) },
		func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Contains(k) }) },
		func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Delete(k) }) },
	}
}

var (
	ourFilter = filterPeer{ours, func(n int) filter { return newSegmented(segmented.Config{Capacity: n}) }}

	panmariFilter = filterPeer{"panmari", func(n int) filter {
		f := panmari.NewFilter(uint(n))
		return filter{
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Insert(k) }) },
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Lookup(k) }) },
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Delete(k) }) },
		}
	}}

	lockedFilter = filterPeer{"panmari+lock", func(n int) filter {
		f, mu := panmari.NewFilter(uint(n)), new(sync.RWMutex)
		return filter{
			func(keys [][]byte) int {
				return count(keys, func(k []byte) bool { mu.Lock(); ok := f.Insert(k); mu.Unlock(); return ok })
			},
			func(keys [][]byte) int {
				return count(keys, func(k []byte) bool { mu.RLock(); ok := f.Lookup(k); mu.RUnlock(); return ok })
			},
			func(keys [][]byte) int {
				return count(keys, func(k []byte) bool { mu.Lock(); ok := f.Delete(k); mu.Unlock(); return ok })
			},
		}
	}}

	seiflotfyFilter = filterPeer{"seiflotfy", func(n int) filter {
		f := seiflotfy.NewFilter(uint(n))
		return filter{
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Insert(k) }) },
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Lookup(k) }) },
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Delete(k) }) },
		}
	}}

	countingFilter = filterPeer{"counting Bloom", func(n int) filter {
		f := boom.NewDefaultCountingBloomFilter(uint(n), fullRate)
		return filter{
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Add(k) != nil }) },
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Test(k) }) },
			func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.TestAndRemove(k) }) },
		}
	}}

	// floorFilter is no filter: it only hashes and loads two words of a table
	// of 16 bits a key, which is the least that any cuckoo filter does.
	floorFilter = filterPeer{"hash + 2 loads", func(n int) filter {
		words := each(span(0, n/4+1), scramble)
		size := uint64(len(words))
		return filter{contains: func(keys [][]byte) int {
			return count(keys, func(k []byte) bool {
				h := xxhash.Sum64(k)
				return words[h>>32*size>>32]^words[uint64(uint32(h))*size>>32] == h
			})
		}}
	}}
)

// bloomFilter is left to inline, which makes its Add a third faster.
func bloomFilter(rate float64) filterPeer {
	return filterPeer{"Bloom", func(n int) filter {
		f := bloom.NewWithEstimates(uint(n), rate)
		return filter{
			add:      func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Add(k) != nil }) },
			contains: func(keys [][]byte) int { return count(keys, func(k []byte) bool { return f.Test(k) }) },
		}
	}}
}
