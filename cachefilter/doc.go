// Package cachefilter puts a cuckoo filter in front of a cache, so that nearly
// every miss ends in the filter. There are two ways in:
//
//   - [NewRistretto] adds the filter to a ristretto cache that you already have,
//     and changes nothing else.
//   - [New] is a whole cache. It loads missing values, updates them atomically,
//     remembers absent keys, and keeps lookups of keys that do not exist away
//     from a database. The rest of this page is about it.
//
// What each promises is in docs/guarantees.md.
//
// # Design
//
// This package has the API, the rules on how old a value may be, and the
// delivery of callbacks. Three internal ones do most of the rest, each with its own locks:
//
//	store   stripes: filter, index, deadlines, absences, claims of loads
//	policy  IDs and costs in, victims out
//	load    loader calls: sharing, batching, queueing, timeouts, panics
//
// A read takes no lock (read.go). A write takes those of its key's stripe and filter
// segment, and every few dozen new entries one writer evicts for all of them (write.go).
// A miss is screened by the guard (screen.go), and then joins or starts a flight
// (fetch.go), which stores the loader's result (flight.go).
package cachefilter
