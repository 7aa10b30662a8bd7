// Package segmented provides a cuckoo filter that is safe for concurrent use,
// deletes, and grows without being given its keys again.
//
// A filter is a compact stand-in for a set of keys. If [Filter.Contains] says
// false, the key is certainly absent. If it says true, the key is probably
// present: an absent key gets that answer at a small rate, which you choose.
//
//	f, err := segmented.New(segmented.Config{Capacity: 1_000_000})
//	...
//	err = f.AddString("alice")
//	f.ContainsString("alice") // true
//	f.ContainsString("bob")   // false, or rarely true
//
// Delete only keys that you added, once for each Add. Deleting any other key
// can remove one that you did add.
//
// The manual is docs/filter.md, and docs/guarantees.md lists what a filter
// promises. The rest of this page is for those who read the code.
//
// # Design
//
// The filter stores a few bits of each key's hash, called its fingerprint. The
// fingerprints are in segments, which are small tables with a lock each. The high
// bits of the hash, its route, pick a segment through a directory. The hash also
// picks two buckets in that segment, and one of them holds the fingerprint. The
// rare fingerprint that fits in neither goes to the segment's stash.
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
// On amd64 a batch loads in assembly, with the instructions that atomic loads
// compile to, in the same order.
//
// Take a key whose Add happened before the lookup, and that is not deleted
// until after it. At every instant some entry in the key's buckets or the stash
// covers it, that is, matches its fingerprint. A reader loads the segment's
// version, the two buckets, the stash if the version says that it is in use, and
// the version again. The reader can miss only if a writer erases the entry that
// it was about to see, and puts the replacement where it has already looked.
// Writers therefore erase in three steps:
//
//  1. Make sure of the replacement. A move to the other bucket, or out of the
//     stash, stores the copy first. A Delete has it already: where two keys
//     match one entry, a second entry covers the key that stays.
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
