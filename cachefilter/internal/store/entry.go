package store

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/internal/keycopy"
)

// An Entry is one stored value. Its plain fields are fixed once it is stored.
// With a short string key and a word for a value, it fills one cache line.
type Entry[K comparable, V any] struct {
	Key     K // may point into the entry, and so keep the value alive
	Value   V
	Expires clock.Instant
	policy.Node
}

// Timers follow each entry of a store that was made with Config.Timers.
type Timers struct {
	Born      clock.Instant // the value was current at this time
	TTL       time.Duration // for a refresh to renew
	RefreshAt atomic.Int64  // an Instant
	UsedAt    atomic.Int64  // an Instant
}

type timedEntry[K comparable, V any] struct {
	Entry[K, V]
	timers Timers
}

// Timers must be called only in a store that was made with Config.Timers. A
// pointer to them would cost every other cache 16 bytes an entry.
func (e *Entry[K, V]) Timers() *Timers { return &(*timedEntry[K, V])(unsafe.Pointer(e)).timers }

// NewEntry returns an entry with its own copy of key, for the caller to fill in.
func (s *Store[K, V, F]) NewEntry(hash uint64, key K) *Entry[K, V] {
	return newEntry[K, V](&s.keys, s.config.Timers, hash, key)
}

const maxInlineKey = 64 // bytes

// newEntry puts a short string key in the entry's own allocation, which saves
// a write an allocation and a hit a cache miss.
func newEntry[K comparable, V any](keys *keycopy.Copier[K], timers bool, hash uint64, key K) *Entry[K, V] {
	var e *Entry[K, V]
	switch n := keys.Len(key); {
	case n < 1 || n > maxInlineKey:
		if timers {
			e = &new(timedEntry[K, V]).Entry
		} else {
			e = new(Entry[K, V])
		}
		e.Key = keys.Copy(key)
	case n <= 16:
		entry, room := withRoom[K, V, [16]byte](timers)
		e, entry.Key = entry, keys.CopyInto(room[:], key)
	case n <= 32:
		entry, room := withRoom[K, V, [32]byte](timers)
		e, entry.Key = entry, keys.CopyInto(room[:], key)
	case n <= 48:
		entry, room := withRoom[K, V, [48]byte](timers)
		e, entry.Key = entry, keys.CopyInto(room[:], key)
	default:
		entry, room := withRoom[K, V, [maxInlineKey]byte](timers)
		e, entry.Key = entry, keys.CopyInto(room[:], key)
	}
	e.ID, e.Expires = policy.NewID(hash, 0), clock.Never
	return e
}

func withRoom[K comparable, V, Room any](timers bool) (*Entry[K, V], *Room) {
	if timers {
		both := new(struct {
			timedEntry[K, V]
			room Room
		})
		return &both.Entry, &both.room
	}
	both := new(struct {
		Entry[K, V]
		room Room
	})
	return &both.Entry, &both.room
}

// Storable is false for a key that no lookup could find, such as a NaN.
func Storable[K comparable](key K) bool {
	return key == key //nolint:gocritic // see above
}

// Lifetimes are the limits on time that all entries of a table share.
type Lifetimes struct {
	Idle time.Duration // an entry ends this long after Timers.UsedAt; 0 for never
	Keep time.Duration // it is reclaimed this long after it ends
}

// End returns the instant from which e is expired.
func (e *Entry[K, V]) End(l Lifetimes) clock.Instant {
	if l.Idle == 0 {
		return e.Expires
	}
	return min(e.Expires, clock.Instant(e.Timers().UsedAt.Load()).Plus(l.Idle))
}

func (e *Entry[K, V]) reclaimAt(l Lifetimes) clock.Instant {
	if l == (Lifetimes{}) {
		return e.Expires
	}
	return e.reclaimAtUnder(l)
}

func (e *Entry[K, V]) reclaimAtUnder(l Lifetimes) clock.Instant {
	if l.Keep == 0 {
		return e.End(l)
	}
	return e.End(l).Plus(l.Keep)
}

// KeyOf returns e's key in a form that the user can keep without keeping e.
func (s *Store[K, V, F]) KeyOf(e *Entry[K, V]) K {
	if n := s.keys.Len(e.Key); n > 0 && n <= maxInlineKey {
		return s.keys.Copy(e.Key)
	}
	return e.Key
}
