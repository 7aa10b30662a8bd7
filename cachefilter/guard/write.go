package guard

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

// Write runs a change to the row with the given key, and returns its error.
// The key is admitted before the change starts, and stays admitted whatever
// the change returns, since a write that fails may have committed.
func (g *Guard[K]) Write(ctx context.Context, key K, write func(context.Context) error) error {
	if err := g.beginWrite(key); err != nil {
		return err
	}
	defer g.endWrite(key)
	return write(ctx)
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

func (g *Guard[K]) endWrite(key K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.sole {
		now := g.now()
		g.pins.finished = append(g.pins.finished, finishedWrite[K]{key, now})
		// No lease from before MaxLag ago is good, so pins do not pile up
		// while the feed is down.
		g.pins.releaseBefore(now - g.config.MaxLag)
		return
	}
	// A scan that starts from now on sees the row. One that is running may
	// have passed it.
	hash := g.hash(key)
	if g.building != nil {
		g.building.written = append(g.building.written, hash)
	}
	if g.built != nil {
		g.admit(g.built, hash)
	}
	g.pins.release(key)
}

// pins is the exact set of keys whose writes the filter may not reflect yet.
// Guard.mu guards its changes; has needs no lock.
type pins[K comparable] struct {
	count    atomic.Int64
	held     *xsync.MapOf[K, int]
	finished []finishedWrite[K] // oldest first
}

type finishedWrite[K comparable] struct {
	key K
	at  time.Duration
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
	if key != key { //nolint:staticcheck // a NaN could never be released
		return
	}
	p.held.Compute(key, func(n int, _ bool) (int, bool) { return n + by, n+by == 0 })
	p.count.Add(int64(by))
}

func (p *pins[K]) releaseBefore(t time.Duration) {
	for len(p.finished) > 0 && p.finished[0].at < t {
		p.release(p.finished[0].key)
		p.finished[0] = finishedWrite[K]{}
		p.finished = p.finished[1:]
	}
}
