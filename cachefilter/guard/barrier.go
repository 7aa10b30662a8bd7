package guard

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A lease is at most as old as the feed's delay plus the time between two
// routine barriers. So five in each MaxLag allow a delay of over three quarters.
const barriersPerMaxLag = 5

// tickOrigin puts the routine barriers of all guards in a process on one grid.
var tickOrigin = time.Now()

// lastTick returns the latest point of the grid that has been reached.
func lastTick(interval time.Duration) time.Time {
	now := time.Now()
	return now.Add(-(now.Sub(tickOrigin)%interval + interval) % interval)
}

// runBarriers keeps b's lease fresh, and passes barriers on request, until b ends.
func (g *Guard[K]) runBarriers(b *build, feed Feed[K], concurrent bool) {
	slots := make(chan struct{}, 1)
	if concurrent {
		slots = make(chan struct{}, barriersPerMaxLag+1)
	}
	acquire := func() bool {
		select {
		case slots <- struct{}{}:
			return b.ctx.Err() == nil
		case <-b.ctx.Done():
			return false
		}
	}
	release := func() { <-slots }

	g.rounds.resumeIfPrompt(0)
	defer g.rounds.suspend()
	var barriers sync.WaitGroup
	defer barriers.Wait()

	barriers.Go(func() {
		requested := func() bool {
			defer release()
			return g.passRequestedBarrier(b, feed)
		}
		g.requestBarrier() // for the first lease, and for a Sync whose last feed failed
		for g.awaitRequest(b.ctx) && acquire() {
			g.rounds.share(requested)
		}
	})
	interval := g.config.MaxLag / barriersPerMaxLag
	for tick := lastTick(interval); ; {
		if sleep(b.ctx, time.Until(tick.Add(interval)), nil); !acquire() {
			return
		}
		tick = lastTick(interval)
		asOf := tick
		if !concurrent {
			asOf = time.Now() // it may have waited long for its turn
		}
		ctx := context.WithValue(b.ctx, barrierTimeKey{}, asOf)
		ctx = context.WithValue(ctx, barrierSlackKey{}, interval/2)
		barriers.Go(func() {
			defer release()
			g.passBarrier(ctx, b, feed, 0)
		})
	}
}

func (g *Guard[K]) requestBarrier() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *Guard[K]) awaitRequest(ctx context.Context) bool {
	select {
	case <-g.wake:
		return true
	case <-ctx.Done():
		return false
	}
}

// passRequestedBarrier passes a barrier that covers all who have asked for one.
func (g *Guard[K]) passRequestedBarrier(b *build, feed Feed[K]) (passed bool) {
	g.mu.Lock()
	g.progress.barriersBegun++
	number := g.progress.barriersBegun
	g.mu.Unlock()
	return g.passBarrier(context.WithValue(b.ctx, barrierTimeKey{}, time.Now()), b, feed, number)
}

// passBarrier waits for one barrier, extends the lease, and reports success. A
// routine barrier has number 0: it may be dated before a request, so serves none.
func (g *Guard[K]) passBarrier(ctx context.Context, b *build, feed Feed[K], number uint64) (passed bool) {
	began := g.clock.Now()
	asOf := moment{suspended: g.clock.Suspended(), Time: BarrierTime(ctx)}
	extended := &lease{b.filter, g.clock.Instant(asOf.Time)} // now, since the clock may skip during the wait
	if err := feed.Barrier(ctx); err != nil {
		b.cancel(fmt.Errorf("checking the feed: %w", err))
		return false
	}
	g.update(func(p *progress) {
		// Once b has ended, changes are dropped and a barrier proves nothing.
		if passed = b.ctx.Err() == nil && g.settleAudits(number, extended.asOf); passed {
			g.extendLease(extended, &asOf)
			p.reason, p.barrierPassed = nil, max(p.barrierPassed, number)
		}
	})
	g.rounds.resumeIfPrompt(g.clock.Now().Sub(began))
	return passed
}

// extendLease records that a build is current as of a time, unless it is already known
// to be as of a later one. The caller holds mu.
func (g *Guard[K]) extendLease(extended *lease, asOf *moment) {
	if l := g.lease.Load(); l == nil || l.asOf < extended.asOf {
		g.lease.Store(extended)
		g.currentAsOf.Store(asOf)
		g.pins.releaseBefore(extended.asOf)
	}
}
