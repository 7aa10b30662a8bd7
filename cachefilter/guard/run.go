package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// Pauses between failed attempts. Each is drawn from the upper half of its
// range, so that replicas do not all rescan at once.
const (
	minPause = 100 * time.Millisecond
	maxPause = 5 * time.Second

	// The pause starts afresh after a feed that lasted maxPause, or this many
	// times as long as it took to open and scan. That bounds the store's work.
	lifetimesPerScan = 10
)

// run builds and follows, again and again, until ctx ends.
func (g *Guard[K]) run(ctx context.Context) {
	defer g.update(func(p *progress) { p.closed, g.built = true, nil; g.lease.Store(nil) })

	for pause, lastScanned := minPause, 0; ; {
		b, began := g.newBuild(ctx), g.clock.Now()
		followed, err := g.attempt(b, lastScanned)
		b.cancel(err)
		scanTime := g.clock.Now().Sub(began) - followed
		if ctx.Err() != nil {
			return
		}
		lastScanned = cmp.Or(b.scanned, lastScanned)
		if errors.Is(err, errRebuild) {
			g.warnings.log().Debug("guard: rescanning", "reason", err)
			continue
		}
		givenUp := g.hasGivenUp(ctx)
		if (givenUp || errors.Is(err, errWrong)) && g.HasFeed() {
			g.config.OnReset() // a feed that lost an insert may have lost updates too
		}
		if givenUp {
			g.warnings.log().Error("guard: not trusted from now on, so every missing key is loaded", "reason", errWrongAgain.Error())
			<-ctx.Done()
			return
		}
		if errors.Is(err, errWrongAgain) {
			err = errWrong // it was explained
		}
		g.warnings.warn(codeOf(err), "guard: starting over", err.Error())
		g.update(func(p *progress) { p.reason, p.attemptFailed = err, p.attemptsBegun })
		if followed > min(max(lifetimesPerScan*scanTime, minPause), maxPause) {
			pause = minPause
		}
		g.backOff(ctx, pause/2+rand.N(pause/2), errors.Is(err, ErrSetup))
		pause = min(2*pause, maxPause)
	}
}

// hasGivenUp reports whether audits have proven the set-up wrong. A sole writer calls
// Changed after its commit, so it first gets time to explain the last failure.
func (g *Guard[K]) hasGivenUp(ctx context.Context) bool {
	if g.current().givenUp && !g.HasFeed() {
		sleep(ctx, g.config.MaxLag, nil)
		g.update(func(p *progress) { p.givenUp = g.audits.failed })
	}
	return g.current().givenUp
}

// backOff pauses between attempts. A set-up error is cheap to check for, so a
// caller of Ready, who may just have mended it, cuts that pause short.
func (g *Guard[K]) backOff(ctx context.Context, pause time.Duration, wakeable bool) {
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
func (g *Guard[K]) attempt(b *build, lastScanned int) (followed time.Duration, err error) {
	g.update(func(p *progress) { p.attemptsBegun++; g.building = b })
	defer g.update(func(p *progress) { g.building, p.waitingFor = nil, "" })

	feed, err := g.config.Source.Open(b.ctx)
	if err != nil {
		return 0, err
	}
	defer feed.Close()
	g.beginScan(b, feed)
	if g.HasFeed() {
		g.config.OnReset() // this feed will not tell of changes before its snapshot
	} else if g.config.ReplicaLag > 0 {
		sleep(b.ctx, g.config.ReplicaLag, nil) // the scan may read a standby, which must have every earlier write
	}
	hints := hintsOf(feed)
	if err := g.scan(b, feed, hints.Keys, lastScanned); err != nil {
		return 0, err
	}
	g.install(b)
	installed := g.clock.Now()
	err = g.follow(b, feed, hints)
	return g.clock.Now().Sub(installed), err
}

// follow keeps b current until it ends, and returns why it did.
func (g *Guard[K]) follow(b *build, feed Feed[K], hints Hints) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() {
		err := feed.Follow(b.ctx, func(c Change[K]) {
			if b.ctx.Err() == nil {
				g.apply(b, c)
			}
		})
		b.cancel(fmt.Errorf("following changes: %w", err))
	})
	if g.HasFeed() {
		workers.Go(func() { g.runBarriers(b, feed, hints.ConcurrentBarriers) })
	}
	<-b.ctx.Done()
	// A filter with dead keys is still right, and serves until the next is ready.
	err := context.Cause(b.ctx)
	if !errors.Is(err, errRebuild) {
		g.update(func(*progress) { g.distrust(b, err) })
	}
	return err
}
