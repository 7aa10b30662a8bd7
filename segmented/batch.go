package segmented

import (
	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// ContainsBatch sets out[i] to Contains(keys[i]), several times faster than
// single calls do. It panics if out is shorter than keys.
func (f *Filter) ContainsBatch(keys [][]byte, out []bool) {
	mustHold(out, len(keys))
	var hashes [blockSize]uint64
	for from := 0; from < len(keys); from += blockSize {
		f.dir.Load().ContainsBatch(hashBlock(&hashes, keys[from:]), out[from:])
	}
}

// ContainsHashBatch is [Filter.ContainsBatch] for hashes.
func (f *Filter) ContainsHashBatch(hashes []uint64, out []bool) {
	mustHold(out, len(hashes))
	f.dir.Load().ContainsBatch(hashes, out)
}

func mustHold(out []bool, n int) {
	if len(out) < n {
		panic("segmented: out is shorter than the batch")
	}
}

// AddBatch adds keys and returns how many it added: all of them, or keys[:n]
// and [ErrFull]. It is not atomic: while it runs, a lookup may find any of them.
func (f *Filter) AddBatch(keys [][]byte) (added int, err error) {
	var hashes [blockSize]uint64
	for n := 0; added < len(keys) && err == nil; added += n {
		n, err = f.AddHashBatch(hashBlock(&hashes, keys[added:]))
	}
	return added, err
}

// AddHashBatch is [Filter.AddBatch] for hashes.
func (f *Filter) AddHashBatch(hashes []uint64) (added int, err error) {
	for n := 0; added < len(hashes) && err == nil; added += n {
		n, err = f.dir.Load().AddRound(hashes[added:min(added+blockSize, len(hashes))], f.AddHash)
	}
	return added, err
}

const blockSize = segment.RoundSize

// hashBlock returns the hashes of as many keys as fit in buf.
func hashBlock(buf *[blockSize]uint64, keys [][]byte) []uint64 {
	hashes := buf[:min(len(keys), blockSize)]
	for i := range hashes {
		hashes[i] = xxhash.Sum64(keys[i])
	}
	return hashes
}
