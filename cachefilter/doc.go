// Package cachefilter puts a cuckoo filter in front of a cache, so that nearly
// every miss ends in the filter. There are two ways in:
//
//   - [NewRistretto] adds the filter to a ristretto cache that you already have,
//     and changes nothing else.
//   - [New] is a whole cache. It loads missing values, updates them atomically,
//     remembers absent keys, and keeps lookups of keys that do not exist away
//     from a database. The rest of this page is about it.
//
// # Guarantees
//
//  1. After Set returns true, Get returns that value, a newer one, or, once it
//     was evicted, a miss. It never returns an older value, a deleted or
//     expired one, or another key's.
//  2. A new entry is readable at once, and is never dropped because a buffer
//     was full. Writers are slowed instead.
//  3. The filter never denies a cached key, and holds one entry for each.
//  4. After Wait, the total cost is at most MaxCost. Before it, the cost can be
//     higher by MaxCost/32, plus one entry for each write or load in progress.
//  5. OnEvict runs exactly once for each stored value that leaves, with no lock
//     held. Wait and Close return after its earlier calls have finished.
//  6. Close is safe beside any other call, and leaves no goroutine.
//  7. A write during a load wins, and errors are never cached.
//
// # Design
//
// This package has the API, the rules on how old a value may be, and the
// delivery of callbacks. Three internal ones do the rest, each with its own locks:
//
//	store   stripes: filter, index, deadlines, absences, claims of loads
//	policy  IDs and costs in, victims out
//	load    loader calls: sharing, batching, queueing, timeouts, panics
//
// A read takes no lock. A write takes those of its key's stripe and filter
// segment, and every few dozen new entries one writer evicts for all of them.
package cachefilter
