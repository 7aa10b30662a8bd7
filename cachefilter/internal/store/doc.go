// Package store holds a cache's entries, in lock stripes.
//
// It owns all that is known about one key: its value or remembered absence, its
// deadline, its doubts, and who is loading or computing it. It decides nothing about which
// entries to keep, and runs no code of the user's under a stripe's lock.
//
// Glossary:
//
//   - Stripe: the keys whose hashes start with the same bits, and one lock.
//   - Table: a stripe's entries. It is a Swiss table with a cuckoo filter in
//     front, and both are replaced by a copy when they must grow or shrink.
//   - Entry: a key and a value. It never changes, so a new value is a new entry.
//   - Absence: an entry with no value, which says that a load found nothing.
//   - Claim: a load's right to store its result. A write fences the load by
//     taking the claim away.
//   - Doubt: a limit on the life of what is stored for a key that has just changed.
//   - Turn: a Compute's hold on its key. Other writes do not wait for it.
//   - Outbox: the new entries of a stripe that the policy has yet to take.
//   - Exit: a value that has left, on its way to the user's callback.
//
// Readers take no lock and write nothing:
//
//	hash --> stripe's table --> filter --no--> miss
//	                              | maybe
//	                              v
//	                            bucket --> entry: compare the key
//
// They rely on three rules:
//
//  1. A hash joins the filter before its entry joins a bucket, and leaves after.
//  2. An entry never moves within a table.
//  3. A table that was replaced is never written again, so a reader who is still
//     in it sees the stripe as it was at some time during the read.
//
// Locks are taken in the order policy, stripe, filter segment. Only Clear holds
// two stripes at once.
package store
