package cachefilter

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/tally"
)

var (
	// ErrNotFound says that a key does not exist. A loader returns it, and
	// GetOrLoad passes it on.
	ErrNotFound = load.ErrNotFound

	// ErrClosed is returned after Close.
	ErrClosed = load.ErrClosed
)

const cacheLine = 64

// A Cache maps keys to values within a budget. It is safe for concurrent use,
// and must be closed.
type Cache[K comparable, V any] struct {
	// These are fixed by New. Those that a hit needs come first.
	store       *store.Store[K, V, flight[K, V]]
	lookups     tally.Counters // nil without Metrics
	tracksReads bool           // for IdleTTL or RefreshAfter
	timers      bool           // entries have Timers
	fed         bool           // the guard has a feed, so values need its lease
	clock       *clock.Clock
	lifetimes   store.Lifetimes
	leaseEnd    atomic.Int64    // an Instant: a copy of currentAsOf, plus MaxLag; the one field here that changes
	guard       *guard.Guard[K] // nil without a Source
	guardSet    chan struct{}   // closed once guard is, for its callbacks
	config      Config[K, V]

	policy      *policy.Policy
	loads       *load.Runner[K, V]
	notifier    *notifier[K, V] // nil without OnEvict
	maintenance *clock.Alarm
	expiry      *clock.Alarm

	maxCost   atomic.Int64 // written under resizing
	closed    atomic.Bool
	closeDone chan struct{}

	_            [cacheLine]byte // the rest is written more often
	refusals     atomic.Uint64
	staleAnswers atomic.Uint64
	resizing     sync.Mutex
}

// A Cache is compiled in the user's package, which can inline a function of an
// internal package only if this package has inlined it too. This instance sees
// to that. Without it, each small helper on the path of a Get is a call.
var _ *Cache[string, struct{}]

// New returns an empty cache, or an error that names the field at fault.
func New[K comparable, V any](config Config[K, V]) (*Cache[K, V], error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.setDefaults()
	c := &Cache[K, V]{
		config:      config,
		clock:       clock.New(),
		closeDone:   make(chan struct{}),
		timers:      config.Source != nil || config.RefreshAfter > 0 || config.IdleTTL > 0,
		tracksReads: config.RefreshAfter > 0 || config.IdleTTL > 0,
		lifetimes:   store.Lifetimes{Idle: config.IdleTTL, Keep: config.StaleIfError},
	}
	c.leaseEnd.Store(int64(clock.Never))
	if config.Metrics {
		c.lookups = tally.New()
	}

	storeConfig := store.Config[K, V, flight[K, V]]{
		Clock:       c.clock,
		Stripes:     stripesFor(config.MaxCost),
		Timers:      c.timers,
		Lifetimes:   c.lifetimes,
		MaxAbsences: config.MaxNegatives,
		OnDeadline:  c.expireBy,
		KeyOf:       func(f *flight[K, V]) *K { return &f.Key },
		OnObsolete:  (*flight[K, V]).obsolete,
	}
	if config.OnEvict != nil {
		c.notifier = &notifier[K, V]{logger: config.Logger, maxCost: &c.maxCost, onEvict: func(x store.Exit[K, V]) {
			config.OnEvict(c.store.KeyOf(x.Entry), x.Entry.Value, Cause(x.Cause))
		}}
		storeConfig.OnExit = c.notifier.queue
	}
	c.store = store.New(storeConfig)
	c.setMaxCost(config.MaxCost)
	c.policy = policy.New(c.store, c.budget())
	c.maintenance = clock.NewAlarm(c.clock, c.policy.Maintain)
	c.expiry = clock.NewAlarm(c.clock, c.expire)
	c.loads = load.NewRunner(load.Config[K, V]{
		Clock:       c.clock,
		Load:        c.observedLoad(),
		LoadMany:    c.observedLoadMany(),
		LoadContext: config.LoadContext,
		Pace:        c.notifier.pace,
		MaxLoads:    config.MaxLoads,
		MaxBatch:    config.MaxBatch,
		Timeout:     config.LoadTimeout,
		Logger:      config.Logger,
	})
	if err := c.startGuard(); err != nil {
		return nil, err
	}
	return c, nil
}

// stripesFor balances two things. More stripes mean fewer collisions and shorter
// pauses while one grows. Fewer mean less memory, and larger batches for the
// policy, since all outboxes share the cost by which the cache may overshoot.
func stripesFor(maxCost int64) int {
	const (
		least         = 8
		costPerStripe = 256
		ampleCost     = 1024 // for a stripe, where there are too few processors to collide
	)
	perProcessors := 4 * int64(runtime.GOMAXPROCS(0))
	wanted := max(perProcessors, min(maxCost/ampleCost, 64))
	n := max(min(wanted, maxCost/costPerStripe, store.MaxStripes), least)
	return 1 << (bits.Len64(uint64(n)) - 1)
}

// Close removes every entry, ends the running loads and stops the cache's
// goroutines. Afterwards reads miss and writes fail. It is safe beside any
// other call, and more than once.
//
// Close waits for OnEvict. It waits one second at most for a loader that
// ignores the end of its context.
func (c *Cache[K, V]) Close() {
	if c.closed.Swap(true) {
		<-c.closeDone
		return
	}
	c.loads.Close()
	if c.guard != nil {
		c.guard.Close()
	}
	defer func() { // also if OnEvict calls runtime.Goexit
		c.expiry.Stop()
		c.maintenance.Stop()
		c.policy.Close()
		c.loads.AwaitLoaders()
		c.store.Silence()
		close(c.closeDone)
	}()
	c.store.Close(c.notifier.deliver)
}
