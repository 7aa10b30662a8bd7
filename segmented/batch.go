package segmented

import (
	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// ContainsBatch sets out[i] to Contains(keys[i]), several times faster than
// single calls do. It panics if out is shorter than keys.
func (f *Filter) ContainsBatch(keys [][]byte, out []bool) {
	mustHold(out, len(keys))
	buf := hashBuffer(len(keys))
	for from := 0; from < len(keys); from += len(buf) {
		f.dir.Load().ContainsBatch(hashBlock(buf, keys[from:]), out[from:])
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
	buf := hashBuffer(len(keys))
	for n := 0; added < len(keys) && err == nil; added += n {
		n, err = f.AddHashBatch(hashBlock(buf, keys[added:]))
	}
	return added, err
}

// AddHashBatch is [Filter.AddBatch] for hashes.
func (f *Filter) AddHashBatch(hashes []uint64) (added int, err error) {
	for n := 0; added < len(hashes) && err == nil; added += n {
		n, err = f.dir.Load().AddRound(hashes[added:min(added+segment.RoundSize, len(hashes))], f.AddHash)
	}
	return added, err
}

// hashBuffer inlines, so the buffer is on the stack. A long one lets keys stream
// from memory with few pauses, and a short batch is spared the zeroing of it.
func hashBuffer(keys int) []uint64 {
	const short, long = 64, 4 * segment.RoundSize
	if keys <= short {
		return make([]uint64, short)
	}
	return make([]uint64, long)
}

// hashBlock returns the hashes of as many keys as fit in buf.
func hashBlock(buf []uint64, keys [][]byte) []uint64 {
	hashes := buf[:min(len(keys), len(buf))]
	for i := range hashes {
		hashes[i] = xxhash.Sum64(keys[i])
	}
	return hashes
}
