// Package cachefilter provides an in-memory cache on ristretto, with a cuckoo
// filter in front that ends nearly every miss by itself. It can load
// missing values, remember absent keys, and keep lookups of keys that do not
// exist away from a database.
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
//     higher by MaxCost/32, plus one entry for each Set or load in progress.
//  5. OnEvict runs exactly once for each stored value that leaves, with no lock
//     held. Wait and Close return after its earlier calls have finished.
//  6. Close is safe beside any other call, and leaves no goroutine.
//
// # Design
//
//	Get:  hash --> filter --no--> miss
//	                 | maybe
//	                 v
//	               index --> entry: compare the key, mark it used
//
//	Set:  filter and index --> window --offer--> ristretto --evicts or refuses--+
//	             ^               ^                                              |
//	             |               +------------- if it was in use ---------------+
//	             +----------------------- else delete --------------------------+
//
// Reads take no lock and never enter ristretto. Writes take one short lock,
// under which the filter, the index and the cost change together.
//
// ristretto holds no keys or values, only an id and a cost for each entry, and
// decides by frequency which entries stay. In front of it is a window that
// keeps new entries by recency and adapts its size to the workload.
//
// A load belongs to its key only until the key is next written. A write takes
// that claim away, so the result of an older load is never stored over it.
package cachefilter
