package redisfeed

import (
	"context"
	"slices"
	"time"
)

const (
	// An ask is repeated after this long. Its answer may wait one beat at the relay.
	askPatience = 2 * beatInterval

	// A follower asks at least this often, whatever its MaxLag. That keeps its safe
	// points recent, and shows if it has missed the end of the log.
	maxAskInterval = time.Second
)

// A barrierCall is a call of Barrier.
type barrierCall struct {
	ctx    context.Context
	slack  time.Duration
	passed chan struct{}
	ask    uint64 // the first that was sent after the call; any later one will do too
}

// barriers holds a follower's calls of Barrier until an ask has been answered,
// and the log has been applied as far as the answer says.
type barriers struct {
	calls    []barrierCall
	answers  []answer // that the log has not reached
	answered uint64
	passed   uint64
}

type answer struct{ ask, position uint64 }

func (b *barriers) add(call barrierCall, ask uint64) {
	call.ask = ask
	b.calls = append(b.calls, call)
}

func (b *barriers) answer(ask, position uint64) {
	if ask > b.answered {
		b.answers, b.answered = append(b.answers, answer{ask, position}), ask
	}
}

// pass ends the calls that it can, and returns the highest ask that has passed.
func (b *barriers) pass(applied uint64) uint64 {
	b.answers = slices.DeleteFunc(b.answers, func(a answer) bool {
		if a.position <= applied {
			b.passed = max(b.passed, a.ask)
		}
		return a.position <= applied
	})
	b.calls = slices.DeleteFunc(b.calls, func(call barrierCall) bool {
		if call.ask <= b.passed {
			close(call.passed)
		}
		return call.ask <= b.passed || call.ctx.Err() != nil
	})
	return b.passed
}

// nextAsk reports whether it is time to ask again, and with what slack.
func (b *barriers) nextAsk(sinceLast time.Duration) (slack time.Duration, due bool) {
	slack, due = beatInterval, sinceLast >= maxAskInterval
	for _, call := range b.calls {
		if call.ask > b.answered {
			slack, due = min(slack, call.slack), sinceLast >= askPatience
		}
	}
	return slack, due
}
