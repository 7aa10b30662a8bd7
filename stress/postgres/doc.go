// Package postgres checks replicas of a cache against an oracle, on real
// PostgreSQL servers. It has only tests:
//
//	go test ./stress/postgres                                        # one round
//	go test ./stress/postgres -event attached -rounds 10             # only some events
//	go test ./stress/postgres -rounds 16 -run /round_9$              # only one layout
//	CUCKOO_SEED=random go test ./stress/postgres -rounds 100 -timeout 0
//
// In a round, writers and readers run all the time, while each event of a list
// happens once, in random order: DDL, changes to the publication, killed
// connections, a restart, a switchover. The oracle knows when each write was
// acknowledged, and judges every answer by docs/guarantees.md. After each event,
// each guard must have exactly the table's keys, and have counted no wrong answer.
//
// The round's number picks how the table is made and published. The seed picks the
// operations and the order of events; the scheduler and the servers pick their
// interleaving.
//
// To add an event, see events_test.go. To add a kind of cache, see replica_test.go,
// and judge_test.go for what it is promised.
package postgres
