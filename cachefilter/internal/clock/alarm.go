package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

// An Alarm runs a function by the earliest time that it has been asked for, on
// a goroutine that lasts only as long as the function. Runs do not overlap.
type Alarm struct {
	clock *Clock
	ring  func()
	due   atomic.Int64 // an Instant; written under mu

	running sync.Mutex // held around ring

	mu      sync.Mutex
	timer   *time.Timer // nil until it is first needed
	stopped bool
}

// NewAlarm returns an alarm that is not set.
func NewAlarm(clock *Clock, ring func()) *Alarm {
	a := &Alarm{clock: clock, ring: ring}
	a.due.Store(int64(Never))
	return a
}

// Within is By for a delay that is the same on every call. While the alarm is
// set it costs one load, and no reading of the clock.
func (a *Alarm) Within(delay time.Duration) {
	if Instant(a.due.Load()) == Never {
		a.By(a.clock.Now().Plus(delay))
	}
}

// By makes sure that a run starts after this call, and at the latest at t.
func (a *Alarm) By(t Instant) {
	if t >= Instant(a.due.Load()) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if t >= Instant(a.due.Load()) || a.stopped {
		return
	}
	a.due.Store(int64(t))
	if wait := time.Duration(t - a.clock.Now()); a.timer == nil {
		a.timer = time.AfterFunc(wait, a.run)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *Alarm) run() {
	// The alarm stays set until an earlier run has ended, so that runs which
	// are slow do not pile up.
	a.running.Lock()
	defer a.running.Unlock()
	if a.unset() {
		a.ring()
	}
}

func (a *Alarm) unset() (live bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.due.Store(int64(Never))
	return !a.stopped
}

// Stop ends the alarm for good, and waits for a run that has begun.
func (a *Alarm) Stop() {
	a.running.Lock()
	defer a.running.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	if a.timer != nil {
		a.timer.Stop()
	}
}
