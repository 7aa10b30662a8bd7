package companion

import (
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// No key has these hashes in the filter.
const (
	noHash = iota
	cancelledPromise
)

// unreserved moves a hash that is one of those far from the keys that programs use.
func unreserved(hash uint64) uint64 {
	if hash <= cancelledPromise {
		hash += 0x94d049bb133111eb
	}
	return hash
}

// A filter holds or promises one copy of a key's hash for each value of that
// key, from just before ristretto is given the value until OnExit gives it back.
type filter struct {
	hashes segmented.Filter
	full   atomic.Bool // hashes refused a key, and is out of use for good

	_        [cacheLine]byte // updates write the promises
	promises promises
}

func (f *filter) add(hash uint64) {
	if !f.full.Load() && f.hashes.AddHash(hash) != nil {
		f.full.Store(true)
	}
}

func (f *filter) delete(hash uint64) {
	if hash != noHash && !f.full.Load() && !f.promises.cancel(hash) {
		f.hashes.DeleteHash(hash)
	}
}

func (f *filter) keepPromise(hash uint64) {
	if surplus := f.promises.keep(hash, f.add); surplus {
		f.delete(hash)
	}
}

// promises has a place for each low byte of a hash, as ristretto has a shard. A
// place holds a promised hash, noHash or cancelledPromise.
type promises [256]atomic.Uint64

// make reports false if another Set is using the place.
func (p *promises) make(hash uint64) bool { return p[uint8(hash)].CompareAndSwap(noHash, hash) }

// cancel reports whether hash was promised.
func (p *promises) cancel(hash uint64) bool {
	place := &p[uint8(hash)]
	return place.Load() == hash && place.CompareAndSwap(hash, cancelledPromise)
}

// keep calls add, unless the promise was cancelled, and then withdraws it. It
// reports whether the promise was cancelled too late to spare the add.
func (p *promises) keep(hash uint64, add func(hash uint64)) (surplus bool) {
	place := &p[uint8(hash)]
	if place.Load() == cancelledPromise {
		place.Store(noHash)
		return false
	}
	add(hash)
	return place.Swap(noHash) == cancelledPromise
}

// promisedOr reports whether hash is promised or added. It looks in that order,
// the reverse of keep's. If it looked at the promise last, keep could add and
// withdraw between the two looks, and both would fail.
func (p *promises) promisedOr(hash uint64, added func() bool) bool {
	return p[uint8(hash)].Load() == hash || added()
}
