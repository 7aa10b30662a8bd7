//go:build !amd64 || purego

package segment

import "sync/atomic"

func bestKernel() Kernel { return Portable }

// There is no kernel here, so these two deal with none of their hashes.

func (*round) locateVectors(*Directory, []uint64) int { return 0 }

func (*round) containsVectors(*Directory, []uint64, []bool) int { return 0 }

// prefetchBuckets brings the buckets into the processor's cache. Go has no
// prefetch, so it loads each and ignores the result, in a loop so short that the
// cache misses overlap. The compiler keeps a load that is atomic.
func prefetchBuckets(r *round, slots []atomic.Pointer[Segment], n int, bucketWidth uint64) {
	var buckets [2 * RoundSize]*uint64
	for i := range n {
		words := slots[r.slot[i]].Load().words
		buckets[2*i], buckets[2*i+1] = &words[uint64(r.first[i])*bucketWidth/64], &words[uint64(r.second[i])*bucketWidth/64]
	}
	for _, word := range buckets[:2*n] {
		atomic.LoadUint64(word)
	}
}
