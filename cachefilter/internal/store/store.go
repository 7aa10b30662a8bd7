package store

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/concurrent"
	"github.com/cuckoocache/cuckoocache/internal/keycopy"
)

// MaxStripes is the most stripes that a store can have.
const MaxStripes = 1 << (64 - stripeShift)

// Config describes a store.
type Config[K comparable, V, F any] struct {
	Clock       *clock.Clock
	Stripes     int  // a power of two, up to MaxStripes
	Timers      bool // each entry has Timers; Lifetimes.Idle needs them
	Lifetimes   Lifetimes
	MaxAbsences int

	// OnExit is given the exits that no call returns. If it is nil, there are
	// no exits at all. It may run under any lock, so it must only queue them.
	OnExit func(Exit[K, V])

	// OnDeadline is told when Expire next has work, if that is earlier than it
	// was. It may run under any lock.
	OnDeadline func(clock.Instant)

	// KeyOf returns a claim's own copy of its key, which must not change.
	KeyOf func(claim *F) *K

	// OnObsolete is told, under the stripe's lock, that a load was fenced or that its
	// key's value has left. It reports whether the load has ended for that.
	OnObsolete func(claim *F, why Cause) (ended bool)
}

// A Store maps keys to entries. F is the type of a load's claim. It is safe for
// concurrent use.
type Store[K comparable, V, F any] struct {
	// Every call reads these, and they seldom or never change.
	seed        maphash.Seed
	tables      atomic.Pointer[tables[K, V]] // Clear replaces them all at once
	stripeMask  uint64
	stripes     []stripe[K, F]
	keys        keycopy.Copier[K]
	config      Config[K, V, F]
	outboxLimit atomic.Int64 // a cost
	soonest     atomic.Int64 // an Instant before which nothing is due to be reclaimed
	spareTurns  sync.Pool
	closed      bool        // written under every stripe's lock
	silenced    atomic.Bool // there are no more exits

	_          [cacheLine]byte
	departures departures
	_          [cacheLine]byte
	arrivals   []policy.Arrival // the result of Arrivals, guarded by the policy's lock
	absences   absenceQueue
	expiring   sync.Mutex    // one Expire at a time
	awaiting   chan struct{} // holds a token during AwaitExits
}

// This instance lets importers inline what the store calls; see cachefilter.Cache.
var _ *Store[string, struct{}, struct{}]

// tables has two indexes for each stripe. They are apart from the stripes, so
// that readers share no cache line with a lock.
type tables[K comparable, V any] struct {
	values   []index[K, V]
	absences []index[K, struct{}]
}

func newTables[K comparable, V any](stripes int) *tables[K, V] {
	return &tables[K, V]{make([]index[K, V], stripes), make([]index[K, struct{}], stripes)}
}

// New returns an empty store.
func New[K comparable, V, F any](config Config[K, V, F]) *Store[K, V, F] {
	s := &Store[K, V, F]{
		seed:       maphash.MakeSeed(),
		stripeMask: uint64(config.Stripes - 1),
		stripes:    make([]stripe[K, F], config.Stripes),
		keys:       keycopy.For[K](),
		config:     config,
		awaiting:   make(chan struct{}, 1),
	}
	s.tables.Store(newTables[K, V](config.Stripes))
	s.soonest.Store(int64(clock.Never))
	return s
}

// Hash returns the one hash that serves the stripes, the filter, the table and the policy.
func (s *Store[K, V, F]) Hash(key K) uint64 { return maphash.Comparable(s.seed, key) & policy.HashMask }

// Seed returns the seed of Hash.
func (s *Store[K, V, F]) Seed() maphash.Seed { return s.seed }

// CopyKey returns a key that is safe to keep.
func (s *Store[K, V, F]) CopyKey(key K) K { return s.keys.Copy(key) }

// StripeOf returns the number of a hash's stripe.
func (s *Store[K, V, F]) StripeOf(hash uint64) int { return int(hash >> stripeShift & s.stripeMask) }

func (s *Store[K, V, F]) values(hash uint64) *index[K, V] {
	return &s.tables.Load().values[s.StripeOf(hash)]
}

// A View is the table of one hash, for a reader who is between the filter and
// the buckets. Its methods are small enough to inline.
type View[K comparable, V any] struct{ table *table[K, V] }

// View returns the current table of a hash.
func (s *Store[K, V, F]) View(hash uint64) View[K, V] { return View[K, V]{s.values(hash).Load()} }

// Filter returns the table's filter, or nil if it is empty.
func (v View[K, V]) Filter() *concurrent.Table {
	if v.table == nil {
		return nil
	}
	return &v.table.filter
}

// Lookup is [Store.Lookup].
func (v View[K, V]) Lookup(hash uint64, key K) (e *Entry[K, V]) {
	e, _ = v.table.find(hash, key)
	return e
}

// MayContain returns the filter's answer. A false is certain.
func (s *Store[K, V, F]) MayContain(hash uint64) bool {
	filter := s.View(hash).Filter()
	return filter != nil && filter.Contains(hash)
}

// Lookup returns key's entry, expired or not, or nil. It takes no lock.
func (s *Store[K, V, F]) Lookup(hash uint64, key K) *Entry[K, V] {
	e, _ := s.values(hash).Load().find(hash, key)
	return e
}
