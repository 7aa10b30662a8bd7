// Package segment is the cuckoo table under packages concurrent and segmented.
//
// The documentation of package segmented draws the design; read that first. Here,
// start with lookup.go, add.go and delete.go. Glossary:
//
//   - Entry: a stored fingerprint, which is a tag and a tail. It covers the keys
//     that have its buckets and whose fingerprint starts as it does.
//   - Route: the high bits of a key's mixed hash, which choose its segment.
//   - Directory: the way from a hash to its segment, where every operation
//     of a segmented filter starts. A Table is one segment without it.
//   - Segment: a table of buckets with one writer lock and one version. A
//     root is one that the filter started with. A segment is live until a split
//     or a merge replaces it, and is then retired.
//   - Bucket: 2, 4 or 8 slots. A key has two buckets, in the same segment.
//   - Slot: the place for one fingerprint. Zero means empty.
//   - Group: the slots of a bucket that are compared at once, as the lanes of
//     one word. A bucket of up to 64 bits is one group.
//   - Tag: the fingerprint's high byte, never zero. The tag and one bucket give
//     the other bucket, so an entry can move without its key.
//   - Tail: the rest of the fingerprint, which is the key's next routing bits.
//     In a filter that grows, a marker bit ends them and a split spends one.
//   - Kick: to move entries to their other buckets, so that a new one fits.
//   - Stash: a few entries that found no slot. Readers search it.
//   - Copies: counts of repeated entries. Readers never need them. They are
//     in a map, or packed into cells when a Forest becomes a Directory.
//   - Breadth: how many whole fingerprints an entry matches. It doubles with
//     each tail bit that is spent, and sums to the false-positive rate.
//   - Forest: the trees of splits, one for each root. Read, Merge and Compact
//     each build one, and a Directory from it.
//   - Round: up to 256 hashes of a batch, which are located together.
//   - Kernel: the vector instructions that work on a round.
//
// A 16-bit fingerprint as it ages:
//
//	new             tttttttt abcdefg1
//	after 1 split   tttttttt bcdefg10   it went to half a
//	after 7 splits  tttttttt 10000000   from now on it goes to both halves
//
// Writers keep one rule, on which every lock-free read depends: before they
// erase an entry that a present key may rely on, they first make sure that
// another entry covers the key, and then change the version. The
// documentation of package segmented gives the full argument.
package segment
