package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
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

	// ReplicaLag says that the store may be read through a copy that is up to
	// this far behind. A deleted row that the copy still has is then no failed
	// audit, and the source may accept such a copy.
	ReplicaLag time.Duration

	// OnChange, if set, is given the keys whose rows changed, so that a cache
	// can drop them. OnReset tells it to drop everything: when a feed has
	// opened, since that knows nothing of earlier changes, for a Change with
	// All set, and when an audit has proven a feed wrong. It is not called when
	// a feed breaks; see CurrentAsOf.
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
	clock  *clock.Clock
	member Member[K] // nil unless the source is a Group

	// Read without a lock, and written under mu:
	sole        atomic.Bool           // the source is a SoleWriter; never unset
	lease       atomic.Pointer[lease] // nil without trust
	currentAsOf atomic.Pointer[moment]
	pins        pins

	saved    *xsync.Counter
	rounds   *rounds
	warnings warnings

	wake    chan struct{} // asks for a barrier, or for an early retry
	stop    context.CancelFunc
	running sync.WaitGroup

	mu           sync.Mutex
	progress     progress
	building     *build // that of the running scan, if any
	built        *build // that of the last whole scan, unless it is in doubt
	audits       audits
	failedWrites timeline // those that may still commit
}

// A lease says that a filter held every key as of some time.
type lease struct {
	filter *segmented.Filter // nil if the source has no keys
	asOf   clock.Instant     // always, for a SoleWriter
}

const always = clock.Never

// A moment is a time, and how long the machine had been suspended by then.
type moment struct {
	time.Time
	suspended time.Duration
}

// New returns a guard, which starts to scan the source in the background.
func New[K comparable](c Config[K]) (*Guard[K], error) {
	scan, sole := c.Source.(soleWriter[K])
	if c.Source == nil || sole && scan == nil {
		return nil, errors.New("guard: Source is required")
	}
	if c.MaxLag = cmp.Or(c.MaxLag, DefaultMaxLag); c.MaxLag < time.Millisecond {
		return nil, fmt.Errorf("guard: MaxLag is %v, want at least 1ms", c.MaxLag)
	}
	if c.ReplicaLag < 0 {
		return nil, fmt.Errorf("guard: ReplicaLag is %v, want 0 or more", c.ReplicaLag)
	}
	if c.OnChange == nil {
		c.OnChange = func([]K) {}
	}
	if c.OnReset == nil {
		c.OnReset = func() {}
	}
	ctx, stop := context.WithCancel(context.WithValue(context.Background(), replicaLagKey{}, c.ReplicaLag))
	g := &Guard[K]{
		config:   c,
		seed:     maphash.MakeSeed(),
		clock:    clock.New(),
		pins:     pins{held: xsync.NewMapOf[uint64, int]()},
		saved:    xsync.NewCounter(),
		warnings: warnings{logger: c.Logger, last: make(map[Code]time.Time)},
		wake:     make(chan struct{}, 1),
		stop:     stop,
		progress: progress{changed: make(chan struct{})},
		audits:   audits{open: make(map[uint64]*audit)},
	}
	g.rounds = newRounds(c.MaxLag, g.requestBarrier)
	g.currentAsOf.Store(new(moment))
	if group, ok := c.Source.(Group[K]); ok {
		g.member = group.Join()
		g.config.Source = g.member
	}
	if sole {
		g.becomeSole()
	} else {
		g.running.Go(func() { g.monitor(ctx) })
	}
	g.running.Go(func() {
		if g.run(ctx); g.member != nil {
			g.member.Close()
		}
	})
	return g, nil
}

// becomeSole records that no change can go unseen, now or later.
func (g *Guard[K]) becomeSole() {
	const century = 100 * 365 * 24 * time.Hour
	g.sole.Store(true)
	g.currentAsOf.Store(&moment{Time: time.Now().Add(century)})
}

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
	return l != nil && l.filter != nil && !l.filter.ContainsHash(hash) && g.holds(l)
}

func (g *Guard[K]) holds(l *lease) bool {
	if l == nil {
		return false
	}
	end := l.asOf.Plus(g.config.MaxLag)
	return end == always || g.clock.NowFor(end) < end
}

func (g *Guard[K]) trusted() bool { return g.holds(g.lease.Load()) }

// HasFeed reports whether other writers can change the store: that is, whether
// the source is anything but a SoleWriter. For a SoleWriter inside another
// Source it turns false before Ready returns, and stays so.
func (g *Guard[K]) HasFeed() bool { return !g.sole.Load() }

// CurrentAsOf returns a time such that OnChange or OnReset has returned for
// every change committed before it. It stands still while the feed is down. It
// is zero at first and after a failed audit, and far ahead with a SoleWriter.
// It moves back by any time in which the machine is suspended, so that
// time.Since gives its true age.
//
// A cache in front of the guard may serve a value only if this time, read
// before the value, or the time when the value's load began is within MaxLag.
func (g *Guard[K]) CurrentAsOf() time.Time {
	m := g.currentAsOf.Load()
	if m.IsZero() {
		return m.Time
	}
	return m.Add(m.suspended - g.clock.Suspended())
}

// Close stops the guard and releases its feed. Afterwards it rules out no key.
func (g *Guard[K]) Close() {
	g.stop()
	g.running.Wait()
}
