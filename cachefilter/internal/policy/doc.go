// Package policy decides which entries leave a full cache. It sees IDs, costs and
// hit counts through a [Store], and never a key or a value. It has the shape of
// W-TinyLFU, with FIFO queues as in S3-FIFO, and scores that decay as in LRFU:
//
//	arrival -> window -> candidate --wins--> main space (CLOCK)
//	                         |                    |
//	                       loses ---> ghosts <--- victim
//
// Terms:
//
//   - turnover: the time in which as many entries arrive as the cache holds.
//   - score: a key's uses for each unit of cost, fading over turnovers (score.go).
//   - window: a FIFO in which an arrival has time to be read.
//   - candidate: the window's oldest entry. In a contest, it takes the victim's place
//     if the victim is colder: lower in score, or idle for longer (evict.go).
//   - main space: a CLOCK, whose hand adds hits to scores (mainspace.go).
//   - victim: the coldest of a few unread entries there. It goes next, unless it is read first.
//   - ghost: the score of a key that has left lately (ghosts.go).
//   - dead ID: one whose entry has left by another way. It stays in its queue until
//     the front or a sweep reaches it (queue.go, maintain.go).
//
// No one setting suits every workload. Popular keys and loops want a small window, and
// scores alone. Tokens, which are written and read once later, want a window as long as that
// lag. Sessions want recency to outweigh scores, since one that has ended keeps its score.
// So a tuner sets the window's share and the weight of recency (tuner.go, duel.go). It
// watches up to a thousand keys, and learns from which are asked for next. A session that
// misses is never stored again, so readers report misses of those keys (watchlist.go).
//
// Rules:
//
//  1. Every entry whose arrival was taken is in the window, in the main space, or the victim.
//  2. The policy's lock is taken before the store's. Readers take neither.
//  3. Long work takes the lock for a few hundred steps at a time, and Admit evicts no
//     more than it admits. So no writer waits for work that grows with the cache.
//  4. Departures are taken after arrivals, so the cost that the policy sees is one
//     that the store has had, or less, and it never evicts from a store with room.
package policy
