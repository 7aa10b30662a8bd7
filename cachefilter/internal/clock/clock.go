// Package clock gives a cache or a guard its measure of time, and a way to be
// woken without keeping a goroutine.
//
// It differs from package time in two ways.
//
// It counts time in which the machine was suspended, which Go's monotonic clock
// does not. When the wall clock runs ahead of the monotonic one, a Clock moves
// forward by as much. It never moves back.
//
// It can tell that a deadline is far off without asking the system, which would
// take a third of a cache hit. It keeps its last true reading with the value of
// the processor's counter. If the counter has hardly moved since, that reading
// is recent. A process that was paused sees the counter far ahead, and a counter
// that jumped back looks the same, so both read the true clock. No goroutine ticks.
package clock

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// An Instant is a time since a Clock was made.
type Instant time.Duration

// Never is later than any other Instant.
const Never = Instant(math.MaxInt64)

// Plus returns the instant d later, or Never if d is 0 or too long.
func (t Instant) Plus(d time.Duration) Instant {
	if d == 0 || t > Never-Instant(d) {
		return Never
	}
	return t + Instant(d)
}

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }

const (
	// MaxAge bounds how far [Clock.Recent] is behind.
	MaxAge = 500 * time.Microsecond

	// farOff is how much later than the kept reading a deadline must be. It is
	// far more than MaxAge, to allow for counters that differ between cores.
	farOff = Instant(50 * time.Millisecond)

	// jitter is how far the wall clock may move against the monotonic one
	// without being taken for a suspension. Smaller moves add up until they pass it.
	jitter = 20 * time.Millisecond
)

// A Clock is safe for concurrent use.
type Clock struct {
	start  time.Time
	window uint64 // ticks of the counter in at most MaxAge; 0 if it cannot be used

	// kept was read no earlier than the counter stood at keptAt. So write kept
	// first, and read it last.
	kept   atomic.Int64 // an Instant, which only grows
	keptAt atomic.Uint64

	mu        sync.Mutex   // held to write these two, in this order
	suspended atomic.Int64 // the total, as a Duration
	wallLead  atomic.Int64 // of the wall clock over the monotonic one, when last compared
}

// New returns a clock that starts now.
func New() *Clock {
	c := &Clock{start: time.Now()}
	// The time in a synctest bubble has no monotonic reading, and no counter follows it.
	if c.start != c.start.Round(0) {
		c.window = counterWindow
		c.keep()
	}
	return c
}

// Now returns the present instant, by the true clock.
func (c *Clock) Now() Instant {
	if c.window != 0 && readCounter()-c.keptAt.Load() < c.window {
		// The wall clock was compared a moment ago, so half of time.Now can be saved.
		return Instant(time.Since(c.start)) + Instant(c.suspended.Load())
	}
	return c.keep()
}

func (c *Clock) at(t time.Time) Instant {
	elapsed, lead := between(c.start, t)
	if (lead - time.Duration(c.wallLead.Load())).Abs() > jitter {
		elapsed = c.followWallClock()
	}
	return Instant(elapsed) + Instant(c.suspended.Load())
}

// between returns the monotonic time from a to b, and how much more the wall clock counts.
func between(a, b time.Time) (elapsed, wallLead time.Duration) {
	elapsed = b.Sub(a)
	return elapsed, time.Duration(b.UnixNano()-a.UnixNano()) - elapsed
}

// followWallClock takes note of a step of the wall clock, and returns the
// monotonic time since the start.
func (c *Clock) followWallClock() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A thread that is descheduled inside time.Now sees a step too, but not twice.
	for _, last := between(c.start, time.Now()); ; {
		elapsed, lead := between(c.start, time.Now())
		if (lead - last).Abs() < jitter/2 {
			if step := lead - time.Duration(c.wallLead.Load()); step.Abs() > jitter {
				c.Skip(max(step, 0))
				c.wallLead.Store(int64(lead))
			}
			return elapsed
		}
		last = lead
	}
}

// Skip moves the clock forward over a suspension.
func (c *Clock) Skip(d time.Duration) {
	c.suspended.Add(int64(d))
	c.keptAt.Add(-c.window) // the kept reading is no longer recent
}

// Suspended returns the total time that the clock has skipped.
func (c *Clock) Suspended() time.Duration {
	c.Recent() // notices one that has just ended
	return time.Duration(c.suspended.Load())
}

// NowFor returns an instant that is before deadline only if the present is. It is
// at most MaxAge behind, and is exact if the deadline is near.
func (c *Clock) NowFor(deadline Instant) Instant {
	if c.window != 0 {
		if keptAt := c.keptAt.Load(); readCounter()-keptAt >= c.window {
			return c.keep()
		}
		if kept := Instant(c.kept.Load()); kept+farOff < deadline {
			return kept
		}
	}
	return c.Now()
}

// Recent returns an instant at most MaxAge before the present.
func (c *Clock) Recent() Instant { return c.NowFor(Never) }

// Horizon returns an instant that is not before the present, and seldom much after it.
func (c *Clock) Horizon() Instant {
	if c.window == 0 {
		return c.Now()
	}
	return c.Recent() + farOff
}

// keep is Now, and keeps the reading.
func (c *Clock) keep() Instant {
	if c.window == 0 {
		return c.at(time.Now())
	}
	ticks := readCounter()
	now := c.at(time.Now())
	for kept := c.kept.Load(); kept < int64(now) && !c.kept.CompareAndSwap(kept, int64(now)); {
		kept = c.kept.Load()
	}
	c.keptAt.Store(ticks)
	return now
}

// Instant converts a result of time.Now. If the machine has been suspended since
// t, that counts in its age.
func (c *Clock) Instant(t time.Time) Instant {
	now := time.Now()
	age, wallLead := between(t, now)
	if wallLead > jitter {
		age += wallLead
	}
	return c.at(now) - Instant(age)
}
