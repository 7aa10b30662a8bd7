// Package probe counts rare events inside every cache of the process, so that
// a test from outside can assert that it reached them. No hot path touches it.
package probe

import "sync/atomic"

var (
	// RistrettoVictims counts the entries that were evicted because one of
	// ristretto's callbacks named them.
	RistrettoVictims atomic.Int64

	// FilterRebuilds counts the times that a stripe replaced a filter that held keys.
	FilterRebuilds atomic.Int64
)
