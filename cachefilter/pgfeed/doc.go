// Package pgfeed provides a [guard.Source] that follows PostgreSQL tables, so
// that any number of replicas can cache them and rule out keys that they lack.
//
// The server needs wal_level = logical, and a publication of the tables:
//
//	CREATE PUBLICATION cache_keys FOR TABLE users, orders;
//	ALTER ROLE app REPLICATION;
//
// A service calls [Connect] once, with its loaders' pool, and [New] for each
// cache. A cache's Ready method reports anything that is missing, and how to
// mend it. Ready can also wait for another program's long transaction, so a
// service should start without it.
//
// The manual's page docs/postgresql.md has recipes, and docs/guarantees.md says
// what is promised.
//
// # Design
//
// A Conn has two lasting connections. One holds a temporary replication slot,
// which the server drops with it, and streams committed transactions. The other
// takes marks. A mark is one statement that returns a snapshot, the end of the
// log, and a digest of the catalog rows that describe the followed tables.
//
//	           +-> queue -> source -> guard
//	stream ----+-> queue -> source -> guard
//	                          ^
//	control --- marks --------+
//
// A source joins a running stream. It starts to queue its tables' transactions,
// scans in a snapshot on a connection of its own, and then skips the
// transactions that this snapshot saw, so that each row is seen exactly once.
//
// A commit can be streamed before other connections see it. So a transaction is
// applied only once a mark's snapshot shows it.
//
// With synchronous_commit = off, a commit can be seen before it is flushed, and
// only flushed log is streamed. So a barrier waits for the stream to reach a new
// mark's end of the log, and has the log flushed if nobody else does. All who
// wait share the next mark, as readers share a round in Raft's ReadIndex.
//
// Some changes are never streamed: attaching a partition, altering the
// publication, renaming a column or an enum's label. They move the digest. Then
// each table is compared with what it was, and its values are dropped or, if its
// keys are in doubt, it is scanned again. If the change alters what the stream
// carries, that scan first waits for every transaction that may span it. If a running
// stream may never obey the change, the Conn takes a new slot.
package pgfeed
