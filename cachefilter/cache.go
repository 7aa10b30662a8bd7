package cachefilter

import (
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/internal/ablation"
)

var (
	// ErrNotFound says that a key does not exist. A loader returns it, and
	// GetOrLoad passes it on.
	ErrNotFound = errors.New("cachefilter: not found")

	// ErrClosed is returned after Close.
	ErrClosed = errors.New("cachefilter: closed")
)

// A Cache maps keys to values within a budget. It is safe for concurrent use,
// and must be closed.
type Cache[K comparable, V any] struct {
	// Readers use these without a lock.
	seed       maphash.Seed
	contents   atomic.Pointer[contents[K, V]] // Clear replaces it
	lookups    *lookupCounters                // nil without Metrics
	skipFilter bool                           // only in benchmarks
	start      time.Time
	guard      *guard.Guard[K] // nil without a Source
	fed        bool            // the guard has a feed, so values need its lease
	config     Config[K, V]
	closed     atomic.Bool // set under mu

	// turn is held by whoever drives ristretto, and is taken before mu.
	turn   sync.Mutex
	ranker *ranker // nil until the cache is half full
	round  round

	// mu is the writers' lock. No code of the user's runs under it.
	mu        sync.Mutex
	policy    policy[K, V]
	deadlines deadlines[K, V]
	negatives negatives[K]
	flights   map[K]*flight[K, V]
	loads     dispatcher[K, V]
	callbacks *sync.WaitGroup // the calls of OnEvict that the next Wait awaits
	counts    counts
	janitor   janitor

	closeOnce sync.Once
}

// New returns an empty cache, or an error that names the field at fault.
func New[K comparable, V any](config Config[K, V]) (*Cache[K, V], error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.setDefaults()
	c := &Cache[K, V]{
		seed:       maphash.MakeSeed(),
		skipFilter: ablation.SkipFilter,
		start:      time.Now(),
		config:     config,
		flights:    make(map[K]*flight[K, V]),
		callbacks:  new(sync.WaitGroup),
		policy:     newPolicy[K, V](config.MaxCost),
		janitor:    newJanitor(),
	}
	c.loads.running, c.loads.drained = make(map[*load[K, V]]struct{}), make(chan struct{})
	c.contents.Store(newContents[K, V]())
	if config.Metrics {
		c.lookups = newLookupCounters()
	}
	if err := c.startGuard(); err != nil {
		return nil, err
	}
	go c.runJanitor()
	return c, nil
}

func (c *Cache[K, V]) hash(key K) uint64 { return maphash.Comparable(c.seed, key) }

func (c *Cache[K, V]) now() instant { return instant(time.Since(c.start)) }

// Close removes every entry, ends the running loads and stops the cache's
// goroutines. Afterwards reads miss and writes fail. It is safe beside any
// other call, and more than once.
//
// Close waits for OnEvict. It waits one second at most for a loader that
// ignores the end of its context.
func (c *Cache[K, V]) Close() {
	c.closeOnce.Do(func() {
		c.closeToWrites()
		if c.guard != nil {
			c.guard.Close()
		}
		c.Clear()
		c.janitor.stop()
		c.awaitLoaders()
		c.awaitCallbacks()
	})
}
