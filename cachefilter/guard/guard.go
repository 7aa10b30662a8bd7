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
	// can drop them. OnReset is called when any row may have changed unseen.
	// Both run on the feed's goroutine, with no lock held, and hold up the
	// feed. They must not call Ready, Sync or Close, or keep the slice.
	OnChange func(keys []K)
	OnReset  func()

	// Logger, if set, is told of failures and rebuilds.
	Logger *slog.Logger
}

// A Guard knows which keys a store certainly lacks. It is safe for concurrent
// use, and must be closed.
type Guard[K comparable] struct {
	config Config[K]
	sole   bool // the source is a SoleWriter
	seed   maphash.Seed
	start  time.Time // times below are durations since this

	lease atomic.Pointer[lease] // nil without trust; written under mu
	pins  pins[K]
	saved *xsync.Counter

	wake chan struct{} // asks for a barrier, or for an early retry
	stop context.CancelFunc
	done chan struct{}

	mu       sync.Mutex
	progress progress
	building *build // the filter of the running scan, if any
	built    *build // the filter of the last whole scan, unless it is in doubt
	audits   map[K]*audit
	doubtful timeline[uint64] // hashes of a SoleWriter's failed writes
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
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(context.Background())
	g := &Guard[K]{
		config:   c,
		sole:     sole,
		seed:     maphash.MakeSeed(),
		start:    time.Now(),
		pins:     pins[K]{held: xsync.NewMapOf[K, int]()},
		saved:    xsync.NewCounter(),
		wake:     make(chan struct{}, 1),
		stop:     stop,
		done:     make(chan struct{}),
		progress: progress{changed: make(chan struct{})},
		audits:   make(map[K]*audit),
	}
	go g.run(ctx)
	return g, nil
}

func (g *Guard[K]) now() time.Duration { return time.Since(g.start) }

func (g *Guard[K]) hash(key K) uint64 { return maphash.Comparable(g.seed, key) }

// Absent reports whether the store certainly lacks key. False means "ask the
// store". It takes no lock and does not allocate.
func (g *Guard[K]) Absent(key K) bool {
	if !g.denies(key) {
		return false
	}
	g.saved.Inc()
	return true
}

func (g *Guard[K]) denies(key K) bool {
	// A pin goes only when every lease that is still good has the key, so the
	// pin is checked first, and the lease after it.
	if g.pins.has(key) {
		return false
	}
	l := g.lease.Load()
	return l != nil && !l.filter.ContainsHash(g.hash(key)) && g.holds(l)
}

func (g *Guard[K]) holds(l *lease) bool {
	return l != nil && (l.asOf == always || g.now()-l.asOf < g.config.MaxLag)
}

// HasFeed reports whether other writers can change the store: that is, whether
// the source is anything but a SoleWriter.
func (g *Guard[K]) HasFeed() bool { return !g.sole }

// CurrentAsOf returns a time such that OnChange has returned for every change
// committed before it, or the zero time. With a feed, a cache in front of the
// guard may serve a value only if this time, read before the value, or the time
// when the value's load began is within MaxLag.
func (g *Guard[K]) CurrentAsOf() time.Time {
	if g.sole {
		return time.Now()
	}
	if l := g.lease.Load(); l != nil {
		return g.start.Add(l.asOf)
	}
	return time.Time{}
}

// Close stops the guard and releases its feed. Afterwards Absent is false.
func (g *Guard[K]) Close() {
	g.stop()
	<-g.done
}
