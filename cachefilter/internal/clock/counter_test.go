package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestRecentIsNeverAheadAndHardlyBehind(t *testing.T) {
	c, stale := New(), 0
	for range 200_000 {
		before, recent, after := c.Now(), c.Recent(), c.Now()
		if recent > after || before.Sub(recent) > MaxAge || c.Horizon() < after {
			t.Fatalf("%d, between %d and %d", recent, before, after)
		}
		if recent < before {
			stale++
		}
	}
	if (stale > 0) != (counterWindow > 0) {
		t.Errorf("%d kept readings were used, with a window of %d", stale, counterWindow)
	}
}

// Moving the kept value of the counter is the same as the counter jumping the other way.
func TestNoDeadlineIsMissedWhenTheCounterJumps(t *testing.T) {
	rng, c := testseed.Rand(t), New()
	for range 2000 {
		c.keep()
		passed := Instant(rng.Int64N(1 << rng.IntN(40)))
		jump := rng.Uint64N(1 << rng.IntN(64))
		if rng.IntN(2) == 0 {
			jump = -jump
		}
		// So much time passes, on a counter of 1 to 5 GHz, and the counter jumps.
		ticks := uint64(passed) * (1 + rng.Uint64N(5))
		c.start = c.start.Add(-time.Duration(passed))
		c.keptAt.Add(-ticks - jump)
		if passed > farOff/2 && ticks+jump+c.window < 2*c.window {
			continue // a jump back by just the time that passed cannot be seen
		}
		if deadline := c.Now(); c.NowFor(deadline) < deadline {
			t.Fatalf("a deadline is still ahead after %v and a jump of %d", time.Duration(passed), int64(jump))
		}
	}
}

// Moving the last known lead is the same as the wall clock stepping the other way.
func TestClockFollowsTheWallClockForwardAndNeverBack(t *testing.T) {
	c, began := New(), time.Now()
	for _, step := range []struct{ by, total time.Duration }{{time.Hour, time.Hour}, {-time.Minute, time.Hour}, {time.Minute, 61 * time.Minute}} {
		c.wallLead.Add(-int64(step.by))
		c.keptAt.Store(0)
		if ahead := time.Duration(c.Recent()) - time.Since(began); (ahead-step.total).Abs() > 20*time.Second || (c.Suspended()-step.total).Abs() > time.Second {
			t.Errorf("after a step of %v the clock is %v ahead, want %v", step.by, ahead, step.total)
		}
	}
}

func TestClockIsExactInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := New(), time.Now()
		time.Sleep(time.Hour)
		if hour := Instant(time.Hour); c.Recent() != hour || c.Horizon() != hour || c.Instant(began) != 0 {
			t.Errorf("%v, %v, %v", c.Recent(), c.Horizon(), c.Instant(began))
		}
	})
}
