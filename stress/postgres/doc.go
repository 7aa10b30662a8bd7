// Package postgres checks replicas of a cache against an oracle, on real
// PostgreSQL servers. It has only tests:
//
//	go test ./stress/postgres                                        # one round
//	CUCKOO_SEED=random go test ./stress/postgres -rounds 100 -timeout 0
//
// In a round, writers and readers run all the time, while each event of a list
// happens once, in random order: DDL, killed connections, a restart, a
// switchover. The oracle knows when each write was acknowledged, and judges
// every answer by docs/guarantees.md. The seed picks the operations and the
// order of events; the scheduler and the servers pick their interleaving.
package postgres
