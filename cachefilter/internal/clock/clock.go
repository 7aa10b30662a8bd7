// Package clock gives the parts of a cache one measure of time, and a way to be
// woken without keeping a goroutine.
package clock

import (
	"math"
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

// A Clock reads Go's monotonic clock each time. A cached reading would serve
// expired values when a frozen process resumes.
type Clock struct{ start time.Time }

// New returns a clock that starts now.
func New() Clock { return Clock{time.Now()} }

// Now returns the present instant.
func (c *Clock) Now() Instant { return Instant(time.Since(c.start)) }

// Instant converts a time.
func (c *Clock) Instant(t time.Time) Instant { return Instant(t.Sub(c.start)) }

// Time converts an instant.
func (c *Clock) Time(t Instant) time.Time { return c.start.Add(time.Duration(t)) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }
