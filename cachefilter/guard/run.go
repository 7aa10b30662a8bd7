package guard

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// Pauses between failed attempts. Each is drawn from the upper half of its
	// range, so that replicas do not all rescan at once.
	minPause = 100 * time.Millisecond
	maxPause = 5 * time.Second

	barriersPerLease = 4
)

// run builds and follows, again and again, until ctx ends.
func (g *Guard[K]) run(ctx context.Context) {
	defer close(g.done)
	defer g.update(func(p *progress) { p.closed, g.built = true, nil; g.lease.Store(nil) })

	for pause := minPause; ; {
		followed, err := g.attempt(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errStale) {
			g.config.Logger.Debug("guard: rescanning", "reason", err)
			continue
		}
		g.config.Logger.Warn("guard: starting over", "reason", err)
		g.update(func(p *progress) { p.reason, p.attemptFailed = err, p.attemptsBegun })
		if followed > maxPause {
			pause = minPause
		}
		g.rest(ctx, pause/2+rand.N(pause/2), errors.Is(err, ErrSetup))
		pause = min(2*pause, maxPause)
	}
}

// rest pauses between attempts. A set-up error is cheap to check for, so a
// caller of Ready, who may just have mended it, cuts that pause short.
func (g *Guard[K]) rest(ctx context.Context, pause time.Duration, wakeable bool) {
	if wakeable {
		sleep(ctx, minPause/2, nil)
		sleep(ctx, pause-minPause/2, g.wake)
		return
	}
	sleep(ctx, pause, nil)
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}

// attempt opens a feed, scans it and follows it. It returns how long it
// followed, and why it ended.
func (g *Guard[K]) attempt(ctx context.Context) (followed time.Duration, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	b := &build{cancel: cancel}
	g.update(func(p *progress) {
		p.attemptsBegun++
		g.building = b
		for _, write := range g.doubtful {
			b.written = append(b.written, write.what)
		}
	})
	defer g.update(func(*progress) { g.building = nil })

	feed, err := g.config.Source.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer feed.Close()
	// No feed covered what was cached until now.
	g.reset()
	if err := g.scan(ctx, feed, b); err != nil {
		return 0, err
	}
	g.adopt(b)
	adopted := g.now()

	var follower sync.WaitGroup
	follower.Go(func() {
		err := feed.Follow(ctx, func(c Change[K]) {
			if ctx.Err() == nil {
				g.apply(b, c)
			}
		})
		cancel(fmt.Errorf("following changes: %w", err))
	})
	for !g.sole && ctx.Err() == nil {
		g.renew(ctx, feed, b)
		sleep(ctx, g.config.MaxLag/barriersPerLease, g.wake)
	}
	<-ctx.Done()
	// A stale filter is still right, and serves until the next one is ready.
	if err = context.Cause(ctx); !errors.Is(err, errStale) {
		g.update(func(*progress) { g.distrust(b, err) })
	}
	follower.Wait()
	g.reset()
	return g.now() - adopted, err
}

func (g *Guard[K]) reset() {
	if !g.sole && g.config.OnReset != nil {
		g.config.OnReset()
	}
}

// adopt makes a finished scan the guard's filter. With a feed it is trusted
// only from the first barrier.
func (g *Guard[K]) adopt(b *build) {
	g.update(func(p *progress) {
		g.building, g.built = nil, b
		p.builds++
		clear(g.audits)
		for _, hash := range b.written {
			g.admit(b, hash)
		}
		b.written = nil
		b.rescanIfStale()
		if g.sole && g.built == b {
			g.lease.Store(&lease{b.filter, always})
			p.reason = nil
		}
	})
}

// renew passes one barrier and extends the lease.
func (g *Guard[K]) renew(ctx context.Context, feed Feed[K], b *build) {
	var barrier uint64
	g.update(func(p *progress) { p.barriersBegun++; barrier = p.barriersBegun })
	asOf := g.now()

	if err := feed.Barrier(ctx); err != nil {
		b.cancel(fmt.Errorf("checking the feed: %w", err))
		return
	}

	g.update(func(p *progress) {
		// Once ctx has ended, changes are dropped and a barrier proves nothing.
		if ctx.Err() != nil || g.convictsByAudit(barrier) {
			return
		}
		g.lease.Store(&lease{b.filter, asOf})
		g.pins.releaseBefore(asOf)
		p.reason, p.barrierPassed = nil, barrier
	})
}
