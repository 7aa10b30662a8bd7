// Package policy decides which entries leave a full cache. It sees IDs, costs and
// hit counts through a [Store], and never a key or a value.
//
// It has the shape of W-TinyLFU, with FIFO queues and quick demotion as in
// S3-FIFO, and scores that decay as in LRFU:
//
//	arrival -> window -> candidate --wins--> main (CLOCK)
//	                         |                    |
//	                       loses                victim
//	                         |                    |
//	                         +-----> ghosts <-----+
//
// Terms:
//
//   - score: a key's uses for each unit of cost, fading with time (score.go).
//   - window: a FIFO that every arrival in a full cache passes through. Its share of
//     the budget adapts (climber.go).
//   - candidate: the window's oldest entry. It takes the victim's place if its
//     score, without the use that brought it in, is higher (evict.go).
//   - main space: a CLOCK, whose hand adds hits to scores and picks the coldest of
//     a few unread entries.
//   - victim: the entry of the main space that goes next, unless it is read first.
//   - ghost: the score of a key that has left lately (ghosts.go).
//   - dead ID: one whose entry has left by another way. It stays in its queue until
//     the front or a sweep reaches it (queue.go, maintain.go).
//
// Rules:
//
//  1. Every entry whose arrival was taken is in the window, in the main space, or
//     the victim.
//  2. The policy's lock is taken before the store's.
//  3. Long work releases the lock every few hundred steps, and Admit evicts no more
//     than it admits. So no writer waits for work that grows with the cache.
//  4. Departures are taken after arrivals, so the cost that the policy sees is one
//     that the store has had, or less, and it never evicts from a store with room.
package policy
