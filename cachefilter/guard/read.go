package guard

import (
	"context"
	"errors"
)

// ErrAbsent is what [Guard.Read] returns for a key that it rules out.
var ErrAbsent = errors.New("guard: the key does not exist")

// Read runs read, which asks the store for key, and returns its error. If the
// key certainly does not exist it may return [ErrAbsent] instead. That is never
// so for a key that was committed before the call.
//
// With a feed, certainty takes a round trip, so a caller who is alone runs read.
// Callers who come meanwhile share one barrier, however many they are. A flood
// of missing keys thus costs the store about one connection's worth of work.
func (g *Guard[K]) Read(ctx context.Context, key K, read func(context.Context) error) error {
	if g.MayContain(key) {
		return read(ctx)
	}
	current, done := g.Confirm(ctx)
	defer done()
	if current && g.Absent(key) {
		return ErrAbsent
	}
	return read(ctx)
}

// Confirm is the step of [Guard.Read] that makes an answer exact, for a cache
// that is about to say "not found" of any number of keys.
//
// If current is true, the guard reflects every change committed before the
// call, and OnChange has returned for each: look again, and believe what you
// find. If it is false, ask the store with a query that starts after the call.
// That is so when the caller is alone, when the feed is down or slow, and when
// ctx ends or half its time is gone. Either way, call done once you have the
// answer.
func (g *Guard[K]) Confirm(ctx context.Context) (current bool, done func()) {
	switch {
	case g.sole.Load():
		return true, nothing
	case !g.trusted():
		return false, nothing
	}
	return g.rounds.confirm(ctx)
}

func nothing() {}
