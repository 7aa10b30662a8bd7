// Package concurrent provides a cuckoo filter of a fixed size, addressed by
// hash, that is safe for concurrent use.
//
// If [Table.Contains] says false, the hash is certainly absent. If it says true,
// the hash is probably present. Most programs want a [segmented.Filter], which can
// also grow, be saved, merge, work in batches and take writes from many cores at
// once. A Table is one segment of such a filter, so it is smaller and a little
// faster.
//
// A lookup notes the table's version, reads two buckets, and checks that the
// version has not changed. It writes nothing, so readers do not slow each other.
// Writers take turns under one lock. Package segmented explains why a reader
// cannot miss a key.
package concurrent

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/cuckoocache/cuckoocache/internal/segment"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// MaxCapacity is the largest capacity of a Table.
const MaxCapacity = 1 << 28

// ErrFull reports that a hash found no room. The table is unchanged.
var ErrFull = errors.New("concurrent: table is full")

// A Table is a multiset of 64-bit hashes that is safe for concurrent use. When
// full, it takes about 17 bits a hash and has a false-positive rate of 0.012%.
// Beside that it takes about 300 bytes. An Add must move other entries more often
// as the table fills, so under constant churn leave a tenth of it free.
type Table struct {
	segment *segment.Table
}

// New returns a table in which capacity distinct hashes fit.
func New(capacity int) (*Table, error) {
	if capacity < 1 || capacity > MaxCapacity {
		return nil, fmt.Errorf("concurrent: capacity is %d, want 1 to %d", capacity, MaxCapacity)
	}
	return &Table{segment.NewTable(capacity, rand.Uint64())}, nil
}

// Add stores one copy of hash. The only error is [ErrFull].
func (t *Table) Add(hash uint64) error {
	if !t.segment.Add(hash) {
		return ErrFull
	}
	return nil
}

// Contains reports whether hash may be present. A false is certain.
func (t *Table) Contains(hash uint64) bool { return t.segment.Contains(hash) }

// Delete removes one copy of hash and reports whether it found one. Delete only
// hashes that you added: any other may remove one that shares its fingerprint.
func (t *Table) Delete(hash uint64) bool { return t.segment.Delete(hash) }

// Len returns the number of adds minus the number of deletes.
func (t *Table) Len() int { return t.Stats().Len }

// Stats returns the table's state, in constant time.
func (t *Table) Stats() segmented.Stats { return segmented.Stats(t.segment.Stats()) }

var errNoSnapshots = errors.New("concurrent: a Table cannot be saved or restored: use a segmented.Filter")

// MarshalText always fails, since a Table has no snapshot. Without it, packages
// such as encoding/json would write an empty object and report no error.
func (Table) MarshalText() ([]byte, error) { return nil, errNoSnapshots }

// UnmarshalText always fails; see [Table.MarshalText].
func (*Table) UnmarshalText([]byte) error { return errNoSnapshots }
