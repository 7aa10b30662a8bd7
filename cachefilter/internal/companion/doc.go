// Package companion keeps a cuckoo filter of a ristretto cache's keys, so that a
// miss need not reach ristretto. cachefilter.Ristretto forwards to it, and
// docs/guarantees.md says what it promises.
//
//	Get --> gauge: read the filter? --yes--> filter --"absent"--> a shortcut
//	          |                                |
//	          no                            "maybe"
//	          +----------> ristretto <---------+
//	                         ^    |
//	Set --> filter: add -----+    +--OnExit--> filter: delete
//
// # Keeping the filter exact
//
// The filter holds one copy of a key's hash for each value of that key. Set adds
// the copy before ristretto gets the value. OnExit, the one callback that every
// value reaches exactly once, deletes it. OnExit is not told the key, so each
// value is stored with its hash. If ristretto's Set returns false there is no
// callback, and our Set deletes the copy.
//
// An update would add a copy and delete an equal one, which is slow and disturbs
// readers. So a Set of a key that seems to be stored only promises its copy.
// Lookups take the promise for a copy. If a value with that hash leaves before
// the Set ends, its delete cancels the promise and leaves the filter alone: the
// new value inherits the old one's copy. Otherwise the Set adds its copy, and
// then withdraws the promise.
//
// # Skipping the filter
//
// A Get that the filter ends, a shortcut, is several times faster than
// ristretto's. Any other Get pays for both. So Get reads the filter only while
// shortcuts are common, and a gauge decides when that is. Writes always keep the
// filter exact, so the choice changes no result, and needs no lock.
//
// # Admission
//
// Ristretto admits a new key by how often Get has asked for it, and does not
// hear of shortcuts. So while Get reads the filter, a Set of a key that the filter
// denies first calls ristretto's Get, for the miss that usually came before it.
// While Get skips the filter, ristretto has seen that miss, and Set does not
// repeat it.
package companion
