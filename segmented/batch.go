package segmented

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const (
	// blockSize keys have their buckets fetched together.
	blockSize = 64

	// cachedBytes is the size up to which a filter is taken to be in the
	// processor's cache already.
	cachedBytes = 4 << 20
)

// ContainsBatch sets out[i] to Contains(keys[i]). On a filter larger than the
// processor's cache it is several times faster than single calls. It panics if
// out is shorter than keys.
func (f *Filter) ContainsBatch(keys [][]byte, out []bool) {
	mustHaveRoom(out, len(keys))
	var hashes [blockSize]uint64
	for i := 0; i < len(keys); i += blockSize {
		f.ContainsHashBatch(hashBlock(&hashes, keys[i:]), out[i:])
	}
}

// ContainsHashBatch is [Filter.ContainsBatch] for hashes.
func (f *Filter) ContainsHashBatch(hashes []uint64, out []bool) {
	mustHaveRoom(out, len(hashes))
	for i := 0; i < len(hashes); i += blockSize {
		d, block := f.dir.Load(), hashes[i:min(i+blockSize, len(hashes))]
		d.warm(block)
		for j, hash := range block {
			out[i+j] = d.layout.Contains(d.locate(hash))
		}
	}
}

// AddBatch adds keys in order and returns how many it added: all of them, or
// keys[:n] and [ErrFull]. It is not atomic.
func (f *Filter) AddBatch(keys [][]byte) (int, error) {
	var hashes [blockSize]uint64
	for i := 0; i < len(keys); i += blockSize {
		if n, err := f.AddHashBatch(hashBlock(&hashes, keys[i:])); err != nil {
			return i + n, err
		}
	}
	return len(keys), nil
}

// AddHashBatch is [Filter.AddBatch] for hashes.
func (f *Filter) AddHashBatch(hashes []uint64) (int, error) {
	for i, hash := range hashes {
		if i%blockSize == 0 {
			f.dir.Load().warm(hashes[i:min(i+blockSize, len(hashes))])
		}
		if _, err := f.add(hash, false); err != nil {
			return i, err
		}
	}
	return len(hashes), nil
}

func mustHaveRoom(out []bool, keys int) {
	if len(out) < keys {
		panic("segmented: out is shorter than the batch")
	}
}

// hashBlock hashes as many keys as fit in hashes.
func hashBlock(hashes *[blockSize]uint64, keys [][]byte) []uint64 {
	n := min(blockSize, len(keys))
	for i, key := range keys[:n] {
		hashes[i] = xxhash.Sum64(key)
	}
	return hashes[:n]
}

// warm brings the buckets of a block into the processor's cache.
func (d *directory) warm(block []uint64) {
	if uint64(len(d.slots))*d.layout.SegmentBytes() <= cachedBytes {
		return
	}
	var words [2 * blockSize]*uint64
	for i, hash := range block {
		words[2*i], words[2*i+1] = d.layout.Words(d.locate(hash))
	}
	for _, word := range words[:2*len(block)] {
		atomic.LoadUint64(word)
	}
}
