// Package redisfeed keeps the caches of a fleet fresh through Redis or Valkey.
//
// [Broadcast] tells each cache of the others' Write and Changed. It works with
// any store, and needs nothing else deployed. [Relay] reads a store's change log
// once, from any guard.Source, and any number of processes [Follow] it.
// docs/redis.md says which to choose, and docs/guarantees.md what each promises.
//
// Both use only Pub/Sub, and store nothing in the server: after a promotion, an
// acknowledged entry of a stream can be missing, with no gap to show it.
//
// # Why Broadcast is safe
//
// One subscription gets messages in the order in which the server took them, and
// loses none while it lasts. A feed is one subscription. When that is interrupted
// the feed fails, and the guard empties the cache once the next has begun. A
// barrier is a message to oneself, so it arrives after every report that the
// server took before. A report that cannot be read drops every value.
//
// # The relay's protocol
//
//   - Epoch: one opened feed at one relay. Relays do not know of each other.
//   - Log: an epoch's changes, as bytes. A position is an offset in it.
//   - Snapshot: the multiset of keys as of a position. Followers pull it by pages.
//   - Beat: what each relay publishes five times a second. It is current if a
//     barrier of the source has passed since the one before.
//   - Ask: a follower's numbered request for a barrier.
//   - Handover: a follower's move to another epoch, in which it keeps its cache.
//   - Safe point: a position in another epoch's log, up to which the follower has
//     applied every change.
//
// The channels of one Name are:
//
//	relay ── beats ──────────────▶ every follower
//	      ── log:EPOCH ──────────▶ those who follow that epoch
//	      ◀─ relay:EPOCH ───────── asks, and requests for pages
//	      ── follower:ID ────────▶ answers and pages
//
// # Why it is safe
//
// Any message may be lost, repeated, delayed or damaged. No clocks are compared:
// timers only decide when to ask again, and what to forget.
//
//  1. A follower applies each byte of the log once and in order, from the position
//     of its snapshot. It asks for what it lacks, and fails if that is gone. So its
//     keys are always those of the source's feed at some moment.
//  2. A relay takes the waiting asks, then passes a barrier of its source, and then
//     answers with the end of its log. The follower's barrier returns when it has
//     applied the log that far. So it covers all that was committed before the ask.
//  3. A follower that hears nothing passes no barrier, so its guard's lease ends
//     after MaxLag. It keeps its feed, and goes on where it stopped.
//  4. If another epoch's beat names position p before an ask is sent, all up to p
//     was committed before that ask. When the ask's barrier has passed, p is a safe
//     point. A handover goes on from there, so it skips no change.
//  5. After a handover the log may repeat changes. A repeated insert only leaves a
//     surplus fingerprint, but a repeated delete could remove another key's. So
//     deletes count as updates until the position of the first barrier at the new
//     epoch, which is after all that earlier epochs gave.
//  6. Points 4 and 5 need both epochs to read one history. So a follower hands over
//     only if their sources name the same Hints.Origin, and otherwise starts over.
//
// A follower stays with its relay for as long as that is current. Since only its
// followers subscribe to an epoch's log, a second relay costs them only its beats.
package redisfeed
