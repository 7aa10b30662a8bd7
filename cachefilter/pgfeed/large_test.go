package pgfeed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

// With so little memory, the server treats a thousand rows as it would millions.
func TestLargeTransactions(t *testing.T) {
	onOneServer(t, []string{"logical_decoding_work_mem=64kB"}, map[string]func(*testing.T, *pgtest.Cluster){
		"an unrelated one causes no rescan":            unrelatedTransaction,
		"savepoints and aborts are obeyed":             largeAborts,
		"a savepoint that was spilled is rolled back":  spilledSavepoint,
		"one fails in part after a table is published": failureAfterPublishing,
		"a cache joins in the middle of one":           joinDuringTransaction,
		"too many keys are dropped for a rescan":       tooManyKeys,
	})
}

func rows(table string, from, to int) string {
	return fmt.Sprintf("INSERT INTO %s SELECT n, 'bulk' FROM generate_series(%d, %d) n;", table, from, to)
}

// wantSpilled checks that a transaction was too large for the sender's memory.
func (db *database) wantSpilled() {
	db.t.Helper()
	db.eventually("the server has spilled a transaction", func() bool {
		return db.count(`SELECT count(*) FROM pg_stat_replication_slots JOIN pg_replication_slots USING (slot_name)
			WHERE database = current_database() AND spill_txns > 0`) > 0
	})
}

// flush lets the sender read the log of open transactions.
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
	db.wantSpilled()
}

func largeAborts(t *testing.T, cluster *pgtest.Cluster) {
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
	db.wantSpilled()
}

// If the server streams a transaction in progress, it sends no word of the end of
// a savepoint whose rows it had spilled, as it does beside a large value.
func spilledSavepoint(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+rows("users", 101, 5000)+
		"CREATE TABLE files (body text); ALTER TABLE files ALTER body SET STORAGE EXTERNAL")
	r := db.sharing(db.connect(nil, db.dsn()+"&logical_decoding_work_mem=4MB"), "users")
	open := db.begin("SAVEPOINT s; DELETE FROM users WHERE id <= 4500; INSERT INTO files VALUES (repeat('x', 10 << 20))")
	db.exec("SELECT pg_logical_emit_message(true, 'flush', '')")
	r.sync() // the sender has read the rows while they may still commit
	_, err := open.Exec(db.ctx, "ROLLBACK TO s")
	db.must(err)
	db.must(open.Commit(db.ctx))
	r.sync()
	r.want(1, "user 1")
	r.wantRescans(0)
}

// If the server streams a transaction in progress, a part that fails leaves it
// with the publication as it was when the transaction began.
func failureAfterPublishing(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"CREATE TABLE late (LIKE users INCLUDING ALL); CREATE TABLE other (LIKE users INCLUDING ALL)")
	conn := db.connect(db.pool, "")
	first := db.sharing(conn, "users")
	open := db.begin("SAVEPOINT s; INSERT INTO other VALUES (0, '')")
	db.exec("ALTER PUBLICATION keys ADD TABLE late")
	r := db.start(pgfeed.Config[int64]{Conn: conn, Table: "late"}, db.pool, 0)
	db.eventually("the table is scanned, or its scan waits", func() bool {
		s := r.Stats().Guard
		return s.State == guard.Trusted || strings.Contains(s.Reason, "pid")
	})
	if _, err := open.Exec(db.ctx, "INSERT INTO other SELECT n % 3000 + 1, '' FROM generate_series(0, 3000) n"); err == nil {
		t.Fatal("the insert did not fail")
	}
	_, err := open.Exec(db.ctx, "ROLLBACK TO s;"+rows("late", 1, 1000))
	db.must(err)
	db.must(open.Commit(db.ctx))
	r.sync()
	r.want(1000, "bulk")
	first.sync()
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

func tooManyKeys(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+`
		CREATE TABLE wide (k text); ALTER TABLE wide REPLICA IDENTITY FULL; ALTER PUBLICATION keys ADD TABLE wide`)
	conn := db.connect(db.pool, "")
	r := db.sharing(conn, "users")
	g := newGuard(db, pgfeed.Config[string]{Conn: conn, Table: "wide", KeyColumn: "k"}, guard.Config[string]{})
	db.must(g.Ready(db.ctx))

	// The keys compress well, so only the feed meets their full size.
	const keySize, keys = 64 << 10, 2 * wal.MaxBacklog / (64 << 10)
	insert := fmt.Sprintf("INSERT INTO wide SELECT repeat('k', %d) || n FROM generate_series(1, %d) n", keySize, keys)
	bulk := db.begin(insert)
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
