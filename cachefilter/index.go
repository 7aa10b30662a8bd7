package cachefilter

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

const (
	shardBits   = 6
	indexShards = 1 << shardBits // each grows alone, so no write waits for all
	bucketSlots = 7
	maxMeanFill = 5 // entries a bucket
)

// An index is a hash table of entries, for any number of lock-free readers and
// one writer at a time. It is given each key's hash, so that one hash serves
// the filter, the index and ristretto.
//
// An entry never moves within a shard. A shard is resized by being copied, and a
// reader that is still in the old copy sees the shard as it last was.
type index[K comparable, V any] struct {
	shards [indexShards]atomic.Pointer[shard[K, V]]
}

type shard[K comparable, V any] struct {
	buckets []bucket[K, V] // a power of two
	count   int
}

// A bucket fills a cache line. Its control word has a tag for each slot, zero
// if the slot is empty, and counts the entries that found the bucket full and
// went on to the next.
//
//	| passed | tag 6 | tag 5 | tag 4 | tag 3 | tag 2 | tag 1 | tag 0 |
type bucket[K comparable, V any] struct {
	control atomic.Uint64
	slots   [bucketSlots]atomic.Pointer[entry[K, V]]
}

const (
	tagLowBits  = 0x0001010101010101
	tagHighBits = 0x0080808080808080
	onePassed   = 1 << 56
	manyPassed  = 0xff * onePassed // a count that reaches this stays
)

func shardOf(hash uint64) uint64 { return hash >> (64 - shardBits) }

func tagOf(hash uint64) uint64 { return hash>>48&0x7f | 0x80 }

// tagged marks the high bit of each slot that may hold the hash.
func tagged(control, hash uint64) uint64 {
	diff := control ^ tagOf(hash)*tagLowBits
	return (diff - tagLowBits) &^ diff & tagHighBits
}

func firstMarked(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// find returns the entry for key, or nil.
func (x *index[K, V]) find(hash uint64, key K) *entry[K, V] {
	s := x.shards[shardOf(hash)].Load()
	if s == nil {
		return nil
	}
	for step := range uint64(len(s.buckets)) {
		b := s.bucket(hash + step)
		control := b.control.Load()
		for marks := tagged(control, hash); marks != 0; marks &= marks - 1 {
			if e := b.slots[firstMarked(marks)].Load(); e != nil && e.key == key {
				return e
			}
		}
		if control < onePassed {
			break
		}
	}
	return nil
}

func (s *shard[K, V]) bucket(i uint64) *bucket[K, V] { return &s.buckets[i&uint64(len(s.buckets)-1)] }

// A position is where an entry is: steps buckets past the one its hash names.
type position struct {
	steps uint64
	slot  int
}

// seek returns the entry with the given hash and salt, or nil.
func (s *shard[K, V]) seek(hash uint64, salt uint16) (*entry[K, V], position) {
	for step := uint64(0); s != nil && step < uint64(len(s.buckets)); step++ {
		b := s.bucket(hash + step)
		control := b.control.Load()
		for marks := tagged(control, hash); marks != 0; marks &= marks - 1 {
			slot := firstMarked(marks)
			if e := b.slots[slot].Load(); e != nil && e.hash == hash && e.salt == salt {
				return e, position{step, slot}
			}
		}
		if control < onePassed {
			break
		}
	}
	return nil, position{}
}

// findSalted is find for one who knows an entry's id but not its key.
func (x *index[K, V]) findSalted(hash uint64, salt uint16) *entry[K, V] {
	e, _ := x.shards[shardOf(hash)].Load().seek(hash, salt)
	return e
}

// insert adds an entry whose key is not in the index, and gives it a salt.
func (x *index[K, V]) insert(e *entry[K, V]) {
	for x.findSalted(e.hash, e.salt) != nil {
		e.salt++
	}
	home := &x.shards[shardOf(e.hash)]
	s := home.Load()
	if s == nil || s.count >= maxMeanFill*len(s.buckets) {
		s = s.resized()
		home.Store(s)
	}
	s.place(e)
}

func (s *shard[K, V]) place(e *entry[K, V]) {
	s.count++
	for i := e.hash; ; i++ {
		b := s.bucket(i)
		control := b.control.Load()
		if free := tagHighBits &^ control; free != 0 {
			slot := firstMarked(free)
			b.slots[slot].Store(e)
			b.control.Store(control | tagOf(e.hash)<<(8*slot))
			return
		}
		if control < manyPassed {
			b.control.Store(control + onePassed)
		}
	}
}

// resized returns a copy of s that is about half full.
func (s *shard[K, V]) resized() *shard[K, V] {
	if s == nil {
		return &shard[K, V]{buckets: make([]bucket[K, V], 1)}
	}
	next := &shard[K, V]{buckets: make([]bucket[K, V], 1<<bits.Len(uint(s.count/maxMeanFill)))}
	for e := range s.entries {
		next.place(e)
	}
	return next
}

// replace puts e, which has the same key, where old was.
func (x *index[K, V]) replace(old, e *entry[K, V]) {
	s := x.shards[shardOf(old.hash)].Load()
	_, at := s.seek(old.hash, old.salt)
	e.salt = old.salt
	s.bucket(old.hash + at.steps).slots[at.slot].Store(e)
}

func (x *index[K, V]) remove(e *entry[K, V]) {
	s := x.shards[shardOf(e.hash)].Load()
	_, at := s.seek(e.hash, e.salt)
	b := s.bucket(e.hash + at.steps)
	b.slots[at.slot].Store(nil)
	b.control.Store(b.control.Load() &^ (0xff << (8 * at.slot)))
	for step := range at.steps {
		if b := s.bucket(e.hash + step); b.control.Load() < manyPassed {
			b.control.Store(b.control.Load() - onePassed)
		}
	}
	if s.count--; s.count < len(s.buckets)/2 {
		x.shards[shardOf(e.hash)].Store(s.resized())
	}
}

func (s *shard[K, V]) entries(yield func(*entry[K, V]) bool) {
	for i := 0; s != nil && i < len(s.buckets); i++ {
		for slot := range bucketSlots {
			if e := s.buckets[i].slots[slot].Load(); e != nil && !yield(e) {
				return
			}
		}
	}
}

// entriesOf yields the entries of one shard. Beside a writer, some may be gone.
func (x *index[K, V]) entriesOf(shard int) iter.Seq[*entry[K, V]] {
	return x.shards[shard].Load().entries
}
