// Package guard keeps lookups of keys that do not exist away from a store.
//
// A [Guard] holds a cuckoo filter of the store's keys. It builds the filter in
// the background from a [Source], and says "absent" only while the filter is
// complete and current. Package cachefilter uses one when Config.Source is
// set; it also works in front of any other cache, or none.
//
// # Guarantees
//
//  1. Absent is never true of a key that was committed through this Guard's
//     Write, or before a Sync, or more than MaxLag ago.
//  2. In any doubt Absent is false, so the caller asks the store: during the
//     first scan, after a scan that was cut short, while the feed is broken or
//     silent, and when the filter is full.
//  3. A fingerprint is deleted only where its insertion is certain. Otherwise
//     it stays until the next rebuild.
//
// # Design
//
// Trust is a lease. The guard notes the time and asks its feed for a barrier.
// When the barrier has passed, the filter is current as of that time, and is
// trusted until MaxLag later. Every answer checks the lease against the
// monotonic clock, so a paused process or a dead connection ends it unaided.
//
// Write pins its key in an exact set, and the pin stays until a later barrier
// has passed. Only the feed adds to the filter: an add by Write would leave a
// surplus copy, or lose the key to a delete that the feed has yet to bring.
//
// [SoleWriter] has no feed and needs no lease. There Write adds to the filter
// and nothing deletes from it, so the guard rescans after many writes.
package guard
