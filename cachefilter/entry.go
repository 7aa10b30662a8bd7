package cachefilter

import (
	"math"
	"sync/atomic"
	"time"
)

// An entry is one stored value. Readers use it without a lock, so a new value
// gets a new entry. What they read comes first, to share a cache line.
type entry[K comparable, V any] struct {
	key   K
	value V
	timer *timer      // nil if nothing about the entry depends on time
	used  atomic.Bool // read since the policy last looked

	// The rest is guarded by Cache.mu.
	salt       uint16 // tells apart the keys of one hash
	place      place
	hash       uint64
	cost       int64
	prev, next *entry[K, V]
}

// A place is an entry's standing with the policy.
type place uint8

const (
	onTrial place = iota // in the window, and not yet known to be of use
	proven               // in the window
	inMain               // ristretto has it
)

// An instant is a time since the cache was made, on the monotonic clock.
type instant time.Duration

const never = instant(math.MaxInt64)

// plus returns the instant d later, or never if d is 0 or too long.
func (t instant) plus(d time.Duration) instant {
	if d == 0 || instant(d) > never-t {
		return never
	}
	return t + instant(d)
}

type timer struct {
	born      instant // the value was current at this time
	expires   instant
	ttl       time.Duration // for a refresh to renew
	refreshAt atomic.Int64  // an instant
	heapIndex int           // guarded by Cache.mu
}

// newTimedEntry puts the timer beside its entry, which saves an allocation and
// a cache miss.
func newTimedEntry[K comparable, V any](born, expires instant) *entry[K, V] {
	both := &struct {
		timer timer
		entry entry[K, V]
	}{timer: timer{born: born, expires: expires}}
	both.timer.refreshAt.Store(int64(never))
	both.entry.timer = &both.timer
	return &both.entry
}

func (e *entry[K, V]) expiring() bool { return e.timer != nil && e.timer.expires != never }

// id is the entry's key in ristretto.
func (e *entry[K, V]) id() uint64 { return e.hash + uint64(e.salt) }

// touch marks the entry as used. It writes only the first time, so that cores
// can share a hot entry.
func (e *entry[K, V]) touch() {
	if !e.used.Load() {
		e.used.Store(true)
	}
}

// storable is false for a key that no lookup could find, such as a NaN.
func storable[K comparable](key K) bool {
	return key == key //nolint:gocritic // see above
}
