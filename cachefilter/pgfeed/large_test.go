package pgfeed_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

// With so little memory, the server treats a thousand rows as it would millions.
func TestLargeTransactions(t *testing.T) {
	onOneServer(t, []string{"logical_decoding_work_mem=64kB"}, map[string]func(*testing.T, *pgtest.Cluster){
		"an unrelated one spills nothing":        unrelatedTransaction,
		"savepoints and aborts are obeyed":       streamedAborts,
		"a cache joins in the middle of one":     joinDuringTransaction,
		"memory is bounded, at commit and abort": boundedMemory,
	})
}

func rows(table string, from, to int) string {
	return fmt.Sprintf("INSERT INTO %s SELECT n, 'bulk' FROM generate_series(%d, %d) n;", table, from, to)
}

// wantStreamed checks that the server sent a transaction before its commit, and spilled none.
func (db *database) wantStreamed() {
	db.t.Helper()
	const slot = " FROM pg_stat_replication_slots JOIN pg_replication_slots USING (slot_name) WHERE database = current_database()"
	db.eventually("a streamed transaction is counted", func() bool { return db.count("SELECT count(*)"+slot+" AND stream_txns > 0") > 0 })
	if spilled := db.count("SELECT spill_bytes" + slot); spilled != 0 {
		db.t.Errorf("%d bytes were spilled", spilled)
	}
}

// flush lets the stream have the log of open transactions.
func (r replica) flush() {
	r.db.t.Helper()
	r.db.exec("UPDATE users SET name = name WHERE id = 100")
	r.sync()
}

func unrelatedTransaction(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, tables(1)+"CREATE TABLE unpublished (id int, name text)")
	r := db.sharing(db.connect(db.pool, ""), "users")
	bulk := db.begin(rows("unpublished", 1, 100_000) + rows("t0", 1000, 20_000))
	db.exec("INSERT INTO users VALUES (500, 'meanwhile')")
	r.sync()
	r.want(500, "meanwhile")
	db.must(bulk.Commit(db.ctx))
	db.exec("VACUUM FULL t0")
	r.sync()
	r.wantRescans(0)
	db.wantStreamed()
}

func streamedAborts(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+rows("users", 1000, 9999))
	r := db.sharing(db.connect(db.pool, ""), "users")
	aborted, committed := db.begin("DELETE FROM users WHERE id >= 8000"), db.begin("")
	for _, sql := range []string{
		"DELETE FROM users WHERE id BETWEEN 1000 AND 1999",
		"SAVEPOINT a; SAVEPOINT b; DELETE FROM users WHERE id BETWEEN 2000 AND 2999; RELEASE b",
		"DELETE FROM users WHERE id BETWEEN 3000 AND 3999; SAVEPOINT c;" + rows("users", 10_000, 11_000),
		"ROLLBACK TO a; DELETE FROM users WHERE id BETWEEN 4000 AND 4999",
		"SAVEPOINT d; DELETE FROM users WHERE id BETWEEN 5000 AND 5999",
		"ROLLBACK TO d;" + rows("users", 20_000, 21_000),
	} {
		_, err := committed.Exec(db.ctx, sql)
		db.must(err)
		r.flush()
	}
	db.must(aborted.Rollback(db.ctx))
	db.must(committed.Commit(db.ctx))
	r.sync()
	for id, name := range map[int64]string{1500: "", 2500: "bulk", 3500: "bulk", 4500: "", 5500: "bulk", 8500: "bulk", 10_500: "", 20_500: "bulk"} {
		r.want(id, name)
	}
	r.wantRescans(0)
	db.wantStreamed()
}

func joinDuringTransaction(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, tables(1))
	conn := db.connect(db.pool, "")
	first := db.sharing(conn, "users")
	bulk := db.begin(rows("t0", 1000, 4000))
	first.flush()
	r := db.sharing(conn, "t0")
	db.must(bulk.Commit(db.ctx))
	r.sync()
	r.want(1000, "bulk")
	first.wantRescans(0)
}

func liveHeap() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func boundedMemory(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+`
		CREATE TABLE wide (k text); ALTER TABLE wide REPLICA IDENTITY FULL; ALTER PUBLICATION keys ADD TABLE wide`)
	conn := db.connect(db.pool, "")
	r := db.sharing(conn, "users")
	g := newGuard(db, pgfeed.Config[string]{Conn: conn, Table: "wide", KeyColumn: "k"}, guard.Config[string]{})
	db.must(g.Ready(db.ctx))

	// The keys compress well, so only the feed meets their full size.
	const keySize, keys = 64 << 10, 2 * wal.MaxBacklog / (64 << 10)
	insert := fmt.Sprintf("INSERT INTO wide SELECT repeat('k', %d) || n FROM generate_series(1, %d) n", keySize, keys)
	before, bulk := liveHeap(), db.begin(insert)
	r.flush()
	if grown := liveHeap() - before; grown > wal.MaxBacklog {
		t.Errorf("an open transaction holds %d MB", grown>>20)
	}
	db.must(bulk.Rollback(db.ctx))
	if db.must(g.Sync(db.ctx)); g.Stats().Rebuilds != 0 {
		t.Errorf("after an abort: %+v", g.Stats())
	}
	db.exec(insert)
	if db.must(g.Sync(db.ctx)); g.Stats().Keys != keys || g.Stats().Rebuilds != 1 {
		t.Errorf("after a commit: %+v", g.Stats())
	}
	r.wantRescans(0)
}
