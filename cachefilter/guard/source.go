package guard

import (
	"context"
	"errors"
	"iter"
)

// ErrSetup marks a Source's error as one that only an operator can mend. Ready
// and Sync return such an error instead of waiting. The guard keeps trying.
var ErrSetup = errors.New("wrong set-up")

// ErrNoKeys is what [Feed.Keys] yields to say that the source knows only of changes,
// and not which keys exist. The guard then keeps no filter and rules out no key,
// and all three lists of a [Change] only drop cached values.
var ErrNoKeys = errors.New("guard: the source has no keys")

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
	// A source that cannot list its keys yields ErrNoKeys.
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

	// Origin names the server that the feed reads. Feeds with one origin see one
	// history, so a relay's followers may move between them without starting over.
	Origin string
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

// A Group is a Source for a store with no change log. It passes on to each of its
// guards what the others report through Write and Changed. [New] calls Join once,
// and reads the Member in the Group's place.
//
// The Group's own Open is reached only if it was wrapped, or is read by something
// that reports nothing. It must fail with [ErrSetup].
type Group[K comparable] interface {
	Source[K]
	Join() Member[K]
}

// A Member is one guard's place in a [Group].
type Member[K comparable] interface {
	Source[K]

	// Report is called after each Write, also one that failed, and each Changed.
	// It must not block, or keep the slice or the memory of its keys.
	Report(keys []K)

	// Close is called after the last feed has closed. It sends the reports that
	// are queued, for a bounded time.
	Close()
}
