package load

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// The errors that package cachefilter exports.
var (
	ErrNotFound = errors.New("cachefilter: not found")
	ErrClosed   = errors.New("cachefilter: closed")
)

const cacheLine = 64

// closeGrace is how long Close waits for loaders to notice their contexts.
const closeGrace = time.Second

// Config describes a runner. Most fields are those of cachefilter.Config.
type Config[K comparable, V any] struct {
	Clock    *clock.Clock
	Load     func(context.Context, K) (V, error)
	LoadMany func(context.Context, []K) (map[K]V, error)
	MaxLoads int
	MaxBatch int
	Timeout  time.Duration
	Logger   *slog.Logger // may be nil

	LoadContext func(context.Context) context.Context // may be nil

	// Pace is told what a call has stored or discarded. So that loads do not outrun what
	// they cause, it may hold up the call's callers for a bounded time. If it returns a
	// channel, the call then keeps its slot until that is closed.
	Pace func(values int, cost int64) (caughtUp <-chan struct{})
}

// Stats are a runner's counts.
type Stats struct {
	Loads, Failures uint64 // calls
	Refreshes       uint64 // keys
	Time            time.Duration
	Queued          int // calls that wait for a slot now
}

// A Runner calls loaders. Soon after the last one returns, it has no goroutine.
type Runner[K comparable, V any] struct {
	config  Config[K, V]
	alarm   *clock.Alarm // for the earliest deadline of a call
	workers *workers[call[K, V]]

	_         [cacheLine]byte // keeps the lock away from what every load reads
	mu        sync.Mutex
	freeSlots int
	closed    bool
	stats     Stats
	lastReply clock.Instant // of a loader that returned in time
	latest    clock.Instant // at which a call entered a list
	ready     *call[K, V]   // a list of the calls for unlockAndDispatch

	// All calls have one timeout, so each list is in the order of its deadlines.
	started                       callList[K, V] // gathering or running
	queuedMisses, queuedRefreshes callList[K, V]
	refreshNext                   bool // the two queues take turns

	misses, refreshes lane[K, V]
}

// NewRunner returns an idle runner.
func NewRunner[K comparable, V any](config Config[K, V]) *Runner[K, V] {
	r := &Runner[K, V]{config: config, freeSlots: config.MaxLoads}
	r.alarm = clock.NewAlarm(config.Clock, func() { r.failOverdue(config.Clock.Now(), context.DeadlineExceeded) })
	r.workers = newWorkers(config.Clock, r.run)
	return r
}

// Stats returns the runner's counts.
func (r *Runner[K, V]) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stats
}

// failOverdue fails the calls that are due by the given time. Their callers do not
// depend on the loader to honour its context.
func (r *Runner[K, V]) failOverdue(by clock.Instant, err error) {
	for c, flights := r.decideOverdue(by); c != nil; c, flights = r.decideOverdue(by) {
		if by == clock.Never { // otherwise the context ends by its own deadline
			c.ctx.end()
		}
		r.finish(c, flights, &reply[K, V]{err: err})
	}
}

// decideOverdue decides one call that is due by the given time, and returns it with
// its flights. If there is none, it sets the alarm for the next.
func (r *Runner[K, V]) decideOverdue(by clock.Instant) (*call[K, V], []*Flight[K, V]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range [...]*call[K, V]{r.queuedMisses.oldest, r.queuedRefreshes.oldest, r.started.oldest} {
		if c == nil {
			continue
		}
		due := c.deadline
		if c.state == queued { // a long queue that moves is no failure
			due = max(due, r.lastReply.Plus(r.config.Timeout))
		}
		if due <= by {
			if r.decide(c, r.config.Clock.Now()); c.ran && !r.closed {
				r.stats.Failures++
			}
			return c, c.flights
		}
		r.alarm.By(due)
	}
	return nil, nil
}

// Close fails every call, now and later, and ends the loaders' contexts.
func (r *Runner[K, V]) Close() {
	r.alarm.Stop()
	r.workers.close()
	r.mu.Lock()
	defer r.unlockAndDispatch()
	r.closed = true
}

// AwaitLoaders waits, after Close, for the loaders to return, but not for long.
func (r *Runner[K, V]) AwaitLoaders() { r.workers.await(closeGrace) }
