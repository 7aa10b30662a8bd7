package guard

import (
	"context"
	"errors"
	"iter"
	"time"
)

// ErrSetup marks a Source's error as one that only an operator can mend. Ready
// and Sync return such an error instead of waiting. The guard keeps trying.
var ErrSetup = errors.New("wrong set-up")

// A Source tells a guard which keys exist. Use [SoleWriter] or package pgfeed,
// or implement it for another store that has a change log.
type Source[K comparable] interface {
	// Open starts a feed. A guard calls it again after any failure.
	Open(ctx context.Context) (Feed[K], error)
}

// A Feed is a snapshot of a store's keys, and the changes that follow it. The
// guard calls Keys, then Follow and Barrier side by side, then Close. Each must
// return soon after its context ends. After any error the guard starts over.
//
// A Feed may also have the method
//
//	Hints() guard.Hints
//
// which the guard calls once, before Keys.
type Feed[K comparable] interface {
	// Keys yields the key of each row in the snapshot, exactly once. All that
	// the snapshot holds must be visible to loads by the time Open returns.
	Keys(ctx context.Context) iter.Seq2[K, error]

	// Follow calls apply for each transaction after the snapshot, in commit
	// order, once it is visible to loads. It runs until it fails, and should
	// fail if the store goes silent.
	Follow(ctx context.Context, apply func(Change[K])) error

	// Barrier returns once apply has returned for every transaction that was
	// committed before the call.
	Barrier(ctx context.Context) error

	// Close releases the feed.
	Close()
}

// Hints are what a [Feed] can tell a guard to make it work better.
type Hints struct {
	// Keys is about how many keys the scan will yield. It sizes the filter of a
	// large store, which otherwise grows and has more false positives.
	Keys int

	// ConcurrentBarriers allows a call of Barrier while others still wait. Then
	// a feed stays trusted while it is up to three quarters of MaxLag behind,
	// instead of half.
	ConcurrentBarriers bool
}

func hintsOf[K comparable](feed Feed[K]) Hints {
	if f, ok := feed.(interface{ Hints() Hints }); ok {
		return f.Hints()
	}
	return Hints{}
}

// A Change lists the rows that one transaction touched. A row whose key changed
// is deleted under the old key and inserted under the new one. Updated only
// drops cached values, so it may name any key, any number of times.
type Change[K comparable] struct {
	Inserted, Updated, Deleted []K

	// All says that any value may have changed, as when a column is added.
	// Inserted and deleted keys must still be listed.
	All bool
}

type barrierTimeKey struct{}

// BarrierTime returns the time before which a call of Barrier with ctx must
// cover every commit. It is no later than the call. With ConcurrentBarriers, the
// routine barriers of a process's guards name the same times if they have one
// MaxLag, so feeds that share a connection can answer them with one query.
func BarrierTime(ctx context.Context) time.Time {
	if t, ok := ctx.Value(barrierTimeKey{}).(time.Time); ok {
		return t
	}
	return time.Now()
}

// A listener hears what a Source says through its context, which reaches it
// through any wrapper.
type listener interface {
	waitingFor(what string)
	foundSoleWriter()
}

type listenerKey struct{}

// ReportWait lets a Source name what holds it up, such as "the transaction of
// backend 4711", for Ready, Sync, Stats and the log. ctx comes from the guard.
// The report stands until the next one, which may be empty, or until Open
// returns, the scan ends or the feed fails.
func ReportWait(ctx context.Context, what string) {
	if l, ok := ctx.Value(listenerKey{}).(listener); ok {
		l.waitingFor(what)
	}
}

// SoleWriter returns the Source for a store that has one writer, which tells
// one guard or cache of every change through Write or Changed. keys yields every
// key in the store, and may run beside writes. It must include each key that
// exists from its start to its end, and return soon after its context ends.
func SoleWriter[K comparable](keys func(context.Context) iter.Seq2[K, error]) Source[K] {
	return soleWriter[K](keys)
}

// soleWriter is its own feed, on which nothing ever happens.
type soleWriter[K comparable] func(context.Context) iter.Seq2[K, error]

func (s soleWriter[K]) Open(context.Context) (Feed[K], error)        { return s, nil }
func (s soleWriter[K]) Keys(ctx context.Context) iter.Seq2[K, error] { return s(ctx) }
func (soleWriter[K]) Close()                                         {}

func (soleWriter[K]) Follow(ctx context.Context, _ func(Change[K])) error {
	<-ctx.Done()
	return ctx.Err()
}

// Barrier gives a SoleWriter away even if its feed is wrapped. Taken for a feed
// that brings every write, it would have written keys denied.
func (soleWriter[K]) Barrier(ctx context.Context) error {
	if l, ok := ctx.Value(listenerKey{}).(listener); ok {
		l.foundSoleWriter()
	}
	return nil
}
