package guard

import (
	"context"
	"errors"
	"iter"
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

// A Change lists the rows that one transaction touched. A row whose key changed
// is deleted under the old key and inserted under the new one.
type Change[K comparable] struct {
	Inserted, Updated, Deleted []K
}

// SoleWriter returns the Source for a store that changes only through the Write
// method of one guard, or of the one cache that owns it. keys yields every key
// in the store, and may run beside writes. It must include each key that exists
// from its start to its end, and return soon after its context ends.
func SoleWriter[K comparable](keys func(context.Context) iter.Seq2[K, error]) Source[K] {
	return soleWriter[K](keys)
}

// soleWriter is its own feed, on which nothing ever happens.
type soleWriter[K comparable] func(context.Context) iter.Seq2[K, error]

func (s soleWriter[K]) Open(context.Context) (Feed[K], error)        { return s, nil }
func (s soleWriter[K]) Keys(ctx context.Context) iter.Seq2[K, error] { return s(ctx) }
func (soleWriter[K]) Barrier(context.Context) error                  { return nil }
func (soleWriter[K]) Close()                                         {}

func (soleWriter[K]) Follow(ctx context.Context, _ func(Change[K])) error {
	<-ctx.Done()
	return ctx.Err()
}
