package segmented

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// ErrFull reports that a key found no room. The filter is unchanged.
var ErrFull = errors.New("segmented: filter is full")

var errZeroFilter = errors.New("segmented: the Filter is nil or the zero value: make it with New or Read")

// A Filter is a cuckoo filter that is safe for concurrent use. Make one with
// [New] or [Read]; the zero value is good only to unmarshal into. As with a map,
// a copy of a Filter is the same filter.
//
// Each operation has three forms that name the same key: the bytes k, the
// string string(k), and the hash xxhash.Sum64(k). Any other 64-bit value also
// serves as a hash, even a weak one such as a row id.
type Filter struct {
	// Encoders call only value methods on a Filter that is held by value. Those
	// copy it, so nothing that changes may be in the struct itself.
	*state
}

type state struct {
	dir atomic.Pointer[segment.Directory]
	mu  sync.Mutex // orders changes to dir and its slots
}

// New returns an empty filter, or an error that names the field at fault.
func New(c Config) (*Filter, error) {
	shape, err := plan(c)
	if err != nil {
		return nil, err
	}
	return filterOf(segment.NewDirectory(segment.NewLayout(shape), cmp.Or(c.Seed, rand.Uint64()))), nil
}

func filterOf(d *segment.Directory) *Filter {
	f := &Filter{new(state)}
	f.dir.Store(d)
	return f
}

func (f *Filter) isZero() bool { return f == nil || f.state == nil }

// Contains reports whether key may be present. A false is certain. It takes no
// lock, unless writers disturb it several times in a row.
func (f *Filter) Contains(key []byte) bool { return f.dir.Load().Contains(0, key, false) }

// ContainsString is [Filter.Contains] for a string.
func (f *Filter) ContainsString(key string) bool { return f.ContainsHash(xxhash.Sum64String(key)) }

// ContainsHash is [Filter.Contains] for a hash.
func (f *Filter) ContainsHash(hash uint64) bool { return f.dir.Load().Contains(hash, nil, true) }

// Add stores one copy of key, and grows the filter if it must. The only error
// is [ErrFull]. A key that is already present always fits.
func (f *Filter) Add(key []byte) error { return f.AddHash(xxhash.Sum64(key)) }

// AddString is [Filter.Add] for a string.
func (f *Filter) AddString(key string) error { return f.AddHash(xxhash.Sum64String(key)) }

// AddHash is [Filter.Add] for a hash.
func (f *Filter) AddHash(hash uint64) error {
	_, err := f.add(hash, false)
	return err
}

// AddIfAbsent adds key unless it may be present, and reports whether it did.
// The test and the add are one atomic step.
//
// A false may be a false positive: the key is new, and was not stored. It
// gives no right to call Delete, which could then remove another key.
func (f *Filter) AddIfAbsent(key []byte) (bool, error) { return f.add(xxhash.Sum64(key), true) }

// AddIfAbsentString is [Filter.AddIfAbsent] for a string. A false may be a
// false positive and gives no right to Delete.
func (f *Filter) AddIfAbsentString(key string) (bool, error) {
	return f.add(xxhash.Sum64String(key), true)
}

// AddIfAbsentHash is [Filter.AddIfAbsent] for a hash. A false may be a false
// positive and gives no right to Delete.
func (f *Filter) AddIfAbsentHash(hash uint64) (bool, error) { return f.add(hash, true) }

func (f *Filter) add(hash uint64, ifAbsent bool) (bool, error) {
	for {
		switch f.dir.Load().Add(hash, ifAbsent) {
		case segment.Added:
			return true, nil
		case segment.Present:
			return false, nil
		case segment.Full:
			return false, ErrFull
		case segment.Split:
			f.mu.Lock()
			f.dir.Store(f.dir.Load().AfterSplit(hash))
			f.mu.Unlock()
		}
	}
}

// Delete removes one copy of key and reports whether it found one.
//
// Delete only keys that you added, once for each add. Deleting any other key,
// even one that Contains reports, may remove a key that shares its fingerprint.
func (f *Filter) Delete(key []byte) bool { return f.DeleteHash(xxhash.Sum64(key)) }

// DeleteString is [Filter.Delete] for a string.
func (f *Filter) DeleteString(key string) bool { return f.DeleteHash(xxhash.Sum64String(key)) }

// DeleteHash is [Filter.Delete] for a hash.
func (f *Filter) DeleteHash(hash uint64) bool { return f.dir.Load().Delete(hash) }

// Count returns at least the number of copies of key that were added and not
// deleted. Keys that share its fingerprint add to it.
func (f *Filter) Count(key []byte) int {
	return int(min(f.dir.Load().Count(xxhash.Sum64(key)), math.MaxInt))
}

// Clear removes all keys in one atomic step and returns the filter to its
// first size. Keys added before it must not be deleted after it.
func (f *Filter) Clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.dir.Load()
	f.dir.Store(segment.NewDirectory(d.Layout, d.Seed))
}
