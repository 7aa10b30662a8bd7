//go:build !purego

package segment

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// The kernel looks up a round in three passes, if buckets have four 16-bit slots:
//
//	locate  vector  hash -> directory slot, two buckets, tag and route
//	fetch   scalar  version, buckets, version again
//	match   vector  do the buckets cover the key?
//
// Only fetch reads shared memory, with the loads of Directory.Contains in the
// same order. Where the buckets alone give no answer, the kernel asks Contains.
const (
	vectorSize = 8 // the passes take a multiple of this many hashes

	// undecided stands for the depth of a segment that had a stash, had
	// retired or was disturbed.
	undecided = 0xff
)

func bestKernel() Kernel {
	switch x := &cpu.X86; {
	case !x.HasAVX2:
		return Portable
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		return AVX512
	}
	return AVX2
}

// fetched is what fetch hands to match.
type fetched struct {
	a, b  [RoundSize]uint64
	depth [RoundSize]uint8
}

// locateVectors locates the first n hashes, which is all that fill vectors.
func (r *round) locateVectors(d *Directory, hashes []uint64) (n int) {
	n = len(hashes) &^ (vectorSize - 1)
	switch l := d.Layout; {
	case n == 0 || active == Portable:
		return 0
	case active == AVX512:
		locateAVX512(r, hashes[:n], d.Seed, uint64(len(d.slots)), uint64(l.Roots), uint64(l.Buckets))
	default:
		locateAVX2(r, hashes[:n], d.Seed, uint64(len(d.slots)), uint64(l.Roots), uint64(l.Buckets))
	}
	return n
}

// containsVectors answers for the first n hashes of a round that is loaded, which
// is all that fill vectors. There must be some, and the layout must have a kernel.
func (r *round) containsVectors(d *Directory, hashes []uint64, out []bool) (n int) {
	l, n := d.Layout, len(hashes)&^(vectorSize-1)
	var f fetched
	left, whole := 0, uint64(l.marker)-1
	if len(d.slots) > 1 || !f.fetchFromRoot(r, d.slots[0].Load(), n) {
		left = fetch(r, &f, d.slots, n)
	}
	if active == AVX512 {
		matchAVX512(r, &f, out[:n], whole)
	} else {
		matchAVX2(r, &f, out[:n], whole)
	}
	for i := 0; left > 0; i++ {
		if f.depth[i] == undecided {
			out[i] = d.Contains(hashes[i], nil, true)
			left--
		}
	}
	return n
}

// fetchFromRoot is fetch for a filter of one segment, whose keys can all share
// one check of the version. It reports whether that check passed.
func (f *fetched) fetchFromRoot(r *round, s *Segment, n int) bool {
	version, words := s.version.Load(), s.words
	for i, first := range r.first[:n] {
		f.a[i], f.b[i] = atomic.LoadUint64(&words[first]), atomic.LoadUint64(&words[r.second[i]])
	}
	return s.undisturbed(version)
}

//go:noescape
func locateAVX512(r *round, hashes []uint64, seed, slots, roots, buckets uint64)

//go:noescape
func locateAVX2(r *round, hashes []uint64, seed, slots, roots, buckets uint64)

// prefetchBuckets asks for their cache lines and does not wait for them, which
// a load in Go would. It reads no bucket, so it cannot change an answer.
//
//go:noescape
func prefetchBuckets(r *round, slots []atomic.Pointer[Segment], n int, bucketWidth uint64)

// fetch returns how many of the n keys are undecided.
//
//go:noescape
func fetch(r *round, f *fetched, slots []atomic.Pointer[Segment], n int) int

// whole is all ones where tails have no marker, and otherwise zero.
//
//go:noescape
func matchAVX512(r *round, f *fetched, found []bool, whole uint64)

//go:noescape
func matchAVX2(r *round, f *fetched, found []bool, whole uint64)
