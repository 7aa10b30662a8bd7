// Package segmented provides a cuckoo filter that is safe for concurrent use,
// deletes, and grows without being given its keys again.
//
// # Guarantees
//
//  1. A key that was added and not deleted is always found: while entries
//     move, segments split and snapshots are taken, and after a refused Add.
//  2. The filter is a multiset, and Delete removes one copy. Delete only keys
//     that you added.
//  3. Capacity distinct keys fit without growth, and memory follows Capacity
//     with no rounding to a power of two.
//  4. FalsePositiveRate holds at every size up to MaxCapacity, also after churn.
//     After a [Filter.Merge] of parts that grew, Add may return [ErrFull] early
//     to keep it.
//  5. A lookup writes no shared memory, allocates nothing, and takes a lock
//     only if writers disturb it several times in a row.
//  6. An Add that returns [ErrFull] changed nothing.
//
// # Design
//
// A key's hash picks a segment through a directory, and two buckets in that
// segment. One of them holds the key's fingerprint.
//
//	directory     segment: lock, version, stash
//	+---+         +------+------+------+------+------+
//	|   |-------->|      | a b  |      | c    |      |  buckets
//	+---+         +------+------+------+------+------+
//	|   |---+               ^             ^
//	+---+   +---> ...       +---- key ----+
//	|   |---+
//	+---+
//
// A writer locks one segment. When both buckets are full, it finds a chain of
// entries that can each move to their other bucket, and only then moves them,
// from the far end. When the segment is full, it splits in two. A fingerprint
// carries the next bits of the key's route, so each entry knows its half.
// This is extendible hashing. Compact goes the other way: it puts the bit that
// names the half back in front.
//
// # Why a reader cannot miss a key
//
// Every access by which a reader and a writer share a word is a sync/atomic
// operation, so by the Go memory model these accesses behave as if they ran in
// one sequentially consistent order. "Before" below means that order.
// On amd64, where a processor's loads keep their order and so do its stores,
// writers fill and erase slots with plain stores, and batches load in assembly.
// The steps below keep their order there, and each write ends with the atomic
// instruction that unlocks.
//
// Take a key whose Add happened before the lookup, and that is not deleted
// until after it. At every instant some entry in the key's buckets or the stash
// covers it. A reader loads the version, the two buckets, the stash if the
// version says so, and the version again. It can miss only if the entry that it
// was about to see is erased, and the one that replaced it is in a place it has
// passed. Writers therefore erase in three steps:
//
//  1. Make sure of the replacement. A kick, or a move out of the stash, stores
//     the copy. A Delete has it already: a twin entry covers the key as well.
//  2. Change the version.
//  3. Erase.
//
// Suppose that a reader loads the same version twice, so no step 2 lies between
// its loads. The writers of a segment take turns, so at most one step 3 does,
// and its steps 1 and 2 came before the reader's first load. The replacement
// was then in place throughout, and the reader saw it. If the versions differ,
// the reader starts again. Filling an empty slot erases nothing, and deleting
// an entry that shares no key with any other erases nothing that a present key
// relies on, so neither changes the version.
//
// A split copies a locked segment into two new ones, and then sets a retired
// flag in the old version. The copying is sequenced before that store, so it
// happens before whatever a reader does after loading the flag, and such a
// reader goes on to the right half. A reader whose first load lacks the flag
// searches a segment that holds every key added before that load, since the
// halves take no Add until the flag is set and the old segment never changes
// again. A writer looks for the halves after it takes the lock. A merge
// replaces a segment in the same way.
package segmented
