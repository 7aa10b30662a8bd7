// Package pgfeed provides a [guard.Source] that follows a PostgreSQL table, so
// that any number of replicas can cache it and rule out keys that it lacks.
//
// The server needs wal_level = logical, and a publication of the table:
//
//	CREATE PUBLICATION users_keys FOR TABLE users;
//	ALTER ROLE app REPLICATION;
//
// The cache's Ready method reports anything else that is missing, with the
// statement that mends it. The loader must read the primary: a standby may not
// have a change yet when the feed reports it.
//
// # Design
//
// A feed has two connections. One creates a temporary replication slot, which
// the server drops with the connection, and streams changes with pgoutput. The
// other scans the table in the slot's exported snapshot, so that each row is
// seen exactly once, and then asks the questions below.
//
// A commit can be streamed before other connections see it. So a transaction is
// applied only once a new snapshot shows it.
//
// With synchronous_commit = off, a commit can be seen before it is streamed. So
// a barrier waits for the position at which the log is being written, not the
// one that is flushed, and has the server flush up to it.
//
// Some changes are never streamed: attaching a partition, altering the
// publication, renaming or rewriting the table. So each barrier also compares
// the catalog with what it was, and a difference causes a new scan.
package pgfeed
