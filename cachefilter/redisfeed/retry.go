package redisfeed

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// A subscriber that hears no beat for this long may have a dead connection,
	// or one to a server that has been replaced.
	maxSilence = 10 * beatInterval

	minPause        = 50 * time.Millisecond
	maxBusPause     = 500 * time.Millisecond
	warningInterval = 30 * time.Second
)

// A delivery is what a lasting subscription has to tell: a message, that it has
// been made (again), or an error of the bus or of unmarshal.
type delivery struct {
	message
	subscribed bool
	err        error
}

// keepListening subscribes to the beats and to other channels, again and again,
// until ctx ends. A call of deliver that is under way may outlast it.
func (t *topic) keepListening(ctx context.Context, deliver func(delivery), channels ...string) {
	channels = append(channels, t.beats())
	for retry := (backoff{limit: maxBusPause}); ctx.Err() == nil; retry.wait(ctx) {
		attempt, cancel := context.WithCancel(ctx)
		silence := time.AfterFunc(maxSilence, cancel)
		err := t.listen(attempt, channels, func() { deliver(delivery{subscribed: true}) }, func(payload string) {
			if m, err := t.unmarshal(payload); !errors.Is(err, errUnreadable) {
				deliver(delivery{message: m, err: err})
			}
			silence.Reset(maxSilence)
		})
		if attempt.Err() == nil {
			deliver(delivery{err: err})
		}
		silence.Stop()
		cancel()
	}
}

// A backoff pauses for ever longer, with jitter so that a fleet spreads out.
type backoff struct{ pause, limit time.Duration }

func (b *backoff) wait(ctx context.Context) {
	b.pause = min(max(2*b.pause, minPause), b.limit)
	sleep(ctx, b.pause/2+rand.N(b.pause/2))
}

func sleep(ctx context.Context, d time.Duration) { await(ctx, time.After(d)) }

// await receives from c, and reports false if ctx ends first.
func await[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// send sends on c, and reports false if ctx ends first.
func send[T any](ctx context.Context, c chan<- T, value T) bool {
	select {
	case c <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// offer sends on c if it has room.
func offer[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}

// warnings logs trouble at a bounded rate.
type warnings struct {
	logger *slog.Logger
	last   sync.Map // message → time.Time
}

func (w *warnings) warn(message string, reason error) {
	level := slog.LevelDebug
	if last, ok := w.last.Load(message); !ok || time.Since(last.(time.Time)) >= warningInterval {
		w.last.Store(message, time.Now())
		level = slog.LevelWarn
	}
	w.logger.Log(context.Background(), level, "redisfeed: "+message, "reason", reason)
}
