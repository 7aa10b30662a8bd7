package guard

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

// commitGrace is how long after it returned a failed write may still commit. A
// client that times out leaves its COMMIT on the way.
const commitGrace = time.Minute

// Write runs a change to the row with the given key, and returns its error.
// The key is admitted before the change starts, and stays admitted whatever
// the change returns, since a write that fails may have committed. With a
// SoleWriter, it may commit up to a minute later.
func (g *Guard[K]) Write(ctx context.Context, key K, write func(context.Context) error) error {
	if err := g.beginWrite(key); err != nil {
		return err
	}
	failed := true // unless it returns
	defer func() { g.endWrite(key, failed) }()
	err := write(ctx)
	failed = err != nil
	return err
}

func (g *Guard[K]) beginWrite(key K) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.progress.closed {
		return ErrClosed
	}
	g.pins.add(key)
	delete(g.audits, key)
	return nil
}

func (g *Guard[K]) endWrite(key K, failed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	if !g.sole {
		g.pins.finished.add(key, now)
		// No lease from before MaxLag ago is good, so pins do not pile up
		// while the feed is down.
		g.pins.releaseBefore(now - g.config.MaxLag)
		return
	}
	// A scan that starts from now on sees the row, unless the commit is still
	// to come. One that is running may have passed it.
	hash := g.hash(key)
	if failed {
		g.doubtful.add(hash, now)
	}
	g.doubtful.dropBefore(now-commitGrace, func(uint64) {})
	if g.building != nil {
		g.building.written = append(g.building.written, hash)
		g.building.writes++
	}
	if b := g.built; b != nil {
		g.admit(b, hash)
		b.writes++
		b.rescanIfStale()
	}
	g.pins.release(key)
}

// A timeline is a queue of things that happened, oldest first.
type timeline[T comparable] []event[T]

type event[T comparable] struct {
	what T
	at   time.Duration
}

func (t *timeline[T]) add(what T, at time.Duration) { *t = append(*t, event[T]{what, at}) }

func (t *timeline[T]) dropBefore(at time.Duration, dropped func(T)) {
	for len(*t) > 0 && (*t)[0].at < at {
		dropped((*t)[0].what)
		(*t)[0] = event[T]{}
		*t = (*t)[1:]
	}
}

// pins is the exact set of keys whose writes the filter may not reflect yet.
// Guard.mu guards its changes; has needs no lock.
type pins[K comparable] struct {
	count    atomic.Int64
	held     *xsync.MapOf[K, int]
	finished timeline[K] // writes that have returned
}

func (p *pins[K]) has(key K) bool {
	if p.count.Load() == 0 {
		return false
	}
	_, ok := p.held.Load(key)
	return ok
}

func (p *pins[K]) add(key K)     { p.adjust(key, +1) }
func (p *pins[K]) release(key K) { p.adjust(key, -1) }

func (p *pins[K]) adjust(key K, by int) {
	if key != key { //nolint:gocritic // a NaN could never be released
		return
	}
	p.held.Compute(key, func(n int, _ bool) (int, bool) { return n + by, n+by == 0 })
	p.count.Add(int64(by))
}

func (p *pins[K]) releaseBefore(t time.Duration) { p.finished.dropBefore(t, p.release) }
