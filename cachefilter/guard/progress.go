package guard

import (
	"context"
	"errors"
	"fmt"
)

// progress is what Ready, Sync and Stats watch.
type progress struct {
	changed chan struct{} // closed and replaced at each update
	closed  bool
	givenUp bool // audits have proven the set-up wrong, and reason says so

	reason     error  // why trust last ended or failed to begin
	waitingFor string // what the source says holds it up

	attemptsBegun, attemptFailed uint64
	barriersBegun, barrierPassed uint64 // requested ones
	builds, audited, wrong       uint64
}

// update runs change under mu and wakes the waiters.
func (g *Guard[K]) update(change func(*progress)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.progress)
	close(g.progress.changed)
	g.progress.changed = make(chan struct{})
}

func (g *Guard[K]) current() progress {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.progress
}

// Ready waits until the guard is trusted. It returns early with an error that
// matches [ErrSetup]. If ctx ends first, the error also says what was in the way.
func (g *Guard[K]) Ready(ctx context.Context) error {
	return g.await(ctx, func(progress) bool { return g.trusted() })
}

// Sync waits until the guard reflects every change that was committed before
// the call, and OnChange has returned for each. Its errors are those of Ready.
// With a SoleWriter there is nothing to wait for.
func (g *Guard[K]) Sync(ctx context.Context) error {
	earlier := g.current().barriersBegun
	return g.await(ctx, func(p progress) bool { return g.sole.Load() || p.barrierPassed > earlier })
}

func (g *Guard[K]) await(ctx context.Context, reached func(progress) bool) error {
	for first, woke := g.current(), false; ; {
		p := g.current()
		setup := errors.Is(p.reason, ErrSetup)
		switch {
		case p.closed:
			return ErrClosed
		case reached(p):
			return nil
		case p.givenUp, setup && p.attemptFailed > first.attemptsBegun: // an older one may be mended
			return fmt.Errorf("guard: %w", p.reason)
		case setup || !woke:
			woke = true
			g.requestBarrier()
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
			return g.explain(ctx.Err())
		}
	}
}

// explain adds what was in the way to the error of a context.
func (g *Guard[K]) explain(err error) error {
	s, reason := g.Stats(), g.current().reason
	if s.Code == CodeWait || reason == nil && s.Reason != "" {
		err = fmt.Errorf("%w; %s", err, s.Reason)
	}
	if reason != nil {
		err = fmt.Errorf("%w; last failure: %w", err, reason)
	}
	return fmt.Errorf("guard: %w", err)
}
