package segmented

import (
	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// ContainsBatch sets out[i] to Contains(keys[i]). On a filter larger than the
// processor's cache it is several times faster than single calls. It panics if
// out is shorter than keys.
func (f *Filter) ContainsBatch(keys [][]byte, out []bool) { f.containsBatch(&batch{keys: keys}, out) }

// ContainsHashBatch is [Filter.ContainsBatch] for hashes.
func (f *Filter) ContainsHashBatch(hashes []uint64, out []bool) {
	f.containsBatch(&batch{hashes: hashes}, out)
}

// AddBatch adds keys in order and returns how many it added: all of them, or
// keys[:n] and [ErrFull]. It is not atomic.
func (f *Filter) AddBatch(keys [][]byte) (int, error) { return f.addBatch(&batch{keys: keys}) }

// AddHashBatch is [Filter.AddBatch] for hashes.
func (f *Filter) AddHashBatch(hashes []uint64) (int, error) {
	return f.addBatch(&batch{hashes: hashes})
}

func (f *Filter) containsBatch(b *batch, out []bool) {
	if len(out) < b.len() {
		panic("segmented: out is shorter than the batch")
	}
	d := f.dir.Load()
	for from := 0; from < b.len(); from += blockSize {
		for i, hash := range b.block(d, from) {
			out[from+i] = d.Contains(hash, nil, true)
		}
	}
}

func (f *Filter) addBatch(b *batch) (int, error) {
	for from := 0; from < b.len(); from += blockSize {
		for i, hash := range b.block(f.dir.Load(), from) {
			if _, err := f.add(hash, false); err != nil {
				return from + i, err
			}
		}
	}
	return b.len(), nil
}

const blockSize = segment.WarmBlock

// A batch is keys or hashes, taken a block at a time. While the caller works on
// one block, the buckets of the next are on their way from memory.
type batch struct {
	keys   [][]byte
	hashes []uint64
	ring   [2 * blockSize]uint64 // the hashes of the keys in those two blocks
}

func (b *batch) len() int { return len(b.keys) + len(b.hashes) }

// block returns the hashes from the given position. Call it for each in turn.
func (b *batch) block(d *segment.Directory, from int) []uint64 {
	if from == 0 {
		b.prepare(d, 0)
	}
	if next := from + blockSize; next < b.len() {
		b.prepare(d, next)
	}
	return b.at(from)
}

func (b *batch) prepare(d *segment.Directory, from int) {
	block := b.at(from)
	if b.keys != nil {
		for i, key := range b.keys[from : from+len(block)] {
			block[i] = xxhash.Sum64(key)
		}
	}
	d.Warm(block)
}

func (b *batch) at(from int) []uint64 {
	n := min(blockSize, b.len()-from)
	if b.keys != nil {
		return b.ring[from%len(b.ring):][:n]
	}
	return b.hashes[from:][:n]
}
