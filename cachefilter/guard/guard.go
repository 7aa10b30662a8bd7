package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// DefaultMaxLag is the default of Config.MaxLag.
const DefaultMaxLag = 2 * time.Second

// ErrClosed is returned after Close.
var ErrClosed = errors.New("guard: closed")

// Config describes a guard.
type Config[K comparable] struct {
	// Source is required.
	Source Source[K]

	// MaxLag is how long a change by another writer may go unseen. The default
	// is 2 s and the least is 1 ms. It should be several round trips to the store.
	MaxLag time.Duration

	// OnChange, if set, is given the keys whose rows changed, so that a cache
	// can drop them. OnReset tells it to drop everything: when a feed has
	// opened, since that knows nothing of earlier changes, and for a Change
	// with All set. It is not called when a feed breaks; see CurrentAsOf.
	//
	// Both run on the feed's goroutine, with no lock held, and hold up the
	// feed. They must not call Ready, Sync or Close, or keep the slice.
	OnChange func(keys []K)
	OnReset  func()

	// Logger is warned while the guard cannot be trusted, at most twice a
	// minute for each kind of cause. The default is slog.Default.
	Logger *slog.Logger
}

// A Guard knows which keys a store certainly lacks. It is safe for concurrent
// use, and must be closed.
type Guard[K comparable] struct {
	config Config[K]
	seed   maphash.Seed
	start  time.Time // times below are durations since this

	// Read without a lock, and written under mu:
	sole        atomic.Bool           // the source is a SoleWriter; never unset
	lease       atomic.Pointer[lease] // nil without trust
	currentAsOf atomic.Pointer[time.Time]
	pins        pins

	saved    *xsync.Counter
	rounds   *rounds
	warnings warnings

	wake    chan struct{} // asks for a barrier, or for an early retry
	stop    context.CancelFunc
	running sync.WaitGroup

	mu           sync.Mutex
	progress     progress
	building     *build            // that of the running scan, if any
	built        *build            // that of the last whole scan, unless it is in doubt
	audits       map[uint64]*audit // by hash
	failedWrites timeline          // those that may still commit
}

// A lease says that a filter held every key as of some time.
type lease struct {
	filter *segmented.Filter
	asOf   time.Duration // always, for a SoleWriter
}

const always = time.Duration(math.MaxInt64)

// New returns a guard, which starts to scan the source in the background.
func New[K comparable](c Config[K]) (*Guard[K], error) {
	scan, sole := c.Source.(soleWriter[K])
	if c.Source == nil || sole && scan == nil {
		return nil, errors.New("guard: Source is required")
	}
	if c.MaxLag = cmp.Or(c.MaxLag, DefaultMaxLag); c.MaxLag < time.Millisecond {
		return nil, fmt.Errorf("guard: MaxLag is %v, want at least 1ms", c.MaxLag)
	}
	if c.OnChange == nil {
		c.OnChange = func([]K) {}
	}
	if c.OnReset == nil {
		c.OnReset = func() {}
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Guard[K]{
		config:   c,
		seed:     maphash.MakeSeed(),
		start:    time.Now(),
		pins:     pins{held: xsync.NewMapOf[uint64, int]()},
		saved:    xsync.NewCounter(),
		warnings: warnings{logger: c.Logger, last: make(map[string]time.Time)},
		wake:     make(chan struct{}, 1),
		stop:     stop,
		progress: progress{changed: make(chan struct{})},
		audits:   make(map[uint64]*audit),
	}
	g.rounds = newRounds(c.MaxLag, g.requestBarrier)
	g.currentAsOf.Store(new(time.Time))
	if sole {
		g.becomeSole()
	} else {
		g.running.Go(func() { g.monitor(ctx) })
	}
	g.running.Go(func() { g.run(ctx) })
	return g, nil
}

// becomeSole records that no change can go unseen, now or later.
func (g *Guard[K]) becomeSole() {
	const century = 100 * 365 * 24 * time.Hour
	g.sole.Store(true)
	g.currentAsOf.Store(new(g.start.Add(century)))
}

func (g *Guard[K]) now() time.Duration { return time.Since(g.start) }

func (g *Guard[K]) hash(key K) uint64 { return maphash.Comparable(g.seed, key) }

// Absent reports whether the store lacked key at some time in the last MaxLag,
// and no Write or Changed has named it since. False means "ask the store". It
// takes no lock and does not allocate. For an exact answer use [Guard.Read].
func (g *Guard[K]) Absent(key K) bool {
	if g.MayContain(key) {
		return false
	}
	g.saved.Inc()
	return true
}

// MayContain is the opposite of [Guard.Absent], and does not count as a saved
// query. It is for a first look, before [Guard.Confirm].
func (g *Guard[K]) MayContain(key K) bool { return !g.denies(g.hash(key)) }

func (g *Guard[K]) denies(hash uint64) bool {
	// A pin goes only when every lease that is still good has the key, so the
	// pin is checked first, and the lease after it.
	if g.pins.has(hash) {
		return false
	}
	l := g.lease.Load()
	return l != nil && !l.filter.ContainsHash(hash) && g.holds(l)
}

func (g *Guard[K]) holds(l *lease) bool {
	return l != nil && (l.asOf == always || g.now()-l.asOf < g.config.MaxLag)
}

func (g *Guard[K]) trusted() bool { return g.holds(g.lease.Load()) }

// HasFeed reports whether other writers can change the store: that is, whether
// the source is anything but a SoleWriter. For a SoleWriter inside another
// Source it turns false before Ready returns, and stays so.
func (g *Guard[K]) HasFeed() bool { return !g.sole.Load() }

// CurrentAsOf returns a time such that OnChange or OnReset has returned for
// every change committed before it. It stands still while the feed is down. It
// is zero at first and after a failed audit, and far ahead with a SoleWriter.
//
// A cache in front of the guard may serve a value only if this time, read
// before the value, or the time when the value's load began is within MaxLag.
func (g *Guard[K]) CurrentAsOf() time.Time { return *g.currentAsOf.Load() }

// Close stops the guard and releases its feed. Afterwards it rules out no key.
func (g *Guard[K]) Close() {
	g.stop()
	g.running.Wait()
}
