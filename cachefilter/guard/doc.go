// Package guard keeps lookups of keys that do not exist away from a store.
//
// A [Guard] holds a cuckoo filter of the store's keys, which it builds in the
// background from a [Source]. Put each query by key inside [Guard.Read]: it is
// skipped only if the key does not exist, whoever wrote last and however
// recently. [Guard.Absent] answers in nanoseconds instead, for those who accept
// an answer that is MaxLag old.
//
// Package cachefilter uses a guard when Config.Source is set. It also works in
// front of any other cache, or none. What it promises is in docs/guarantees.md.
//
// # Design
//
//   - Build: one scan of the source, and the filter that the feed then updates.
//   - Barrier: a wait until the feed has brought all that was committed before it.
//   - Lease: a filter, and the time at which its last barrier began. It is
//     trusted until MaxLag later. Every answer checks it against the clock, so
//     a paused process or a dead connection ends it unaided.
//   - Round: the callers who share one barrier to learn that the filter is right
//     now, as readers share a heartbeat in Raft's ReadIndex.
//   - Pin: a key that Write or Changed named, which is let through until a later
//     barrier has passed. With a feed they never add to the filter: that would
//     leave a surplus copy, or lose the key to a delete that is still to come.
//   - Audit: a load of a key that the filter denies. If it finds a row that no
//     change explains, the guard rescans, and the second time it gives up.
//
// SoleWriter has no feed, so it needs no barrier and its lease never ends. There
// writes add to the filter and nothing deletes from it, so the guard rescans
// after many writes.
package guard
