package pgfeed_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

var counting = []string{"shared_preload_libraries=pg_stat_statements", "autovacuum=off", "wal_writer_delay=10s"}

func TestBarrierCost(t *testing.T) {
	onOneServer(t, counting, map[string]func(*testing.T, *pgtest.Cluster){
		"idle, it is two light statements for all tables": idleCost,
		"the log is written at most twice a millisecond":  logWrites,
		"an open transaction causes no stream of writes":  openTransactionWrites,
	})
}

// statements counts those of the database that contain text and returned a row.
func (db *database) statements(text string) int {
	db.t.Helper()
	return db.count(`SELECT coalesce(sum(rows), 0) FROM pg_stat_statements JOIN pg_database ON oid = dbid
		WHERE datname = current_database() AND strpos(query, '` + text + `') > 0`)
}

// logWrites counts the log records of the statements that can flush.
func (db *database) logWrites() int {
	db.t.Helper()
	return db.count(`SELECT coalesce(sum(wal_records), 0) FROM pg_stat_statements JOIN pg_database ON oid = dbid
		WHERE datname = current_database() AND query ~ 'pg_logical_emit_message'`)
}

const (
	countStatements = "CREATE EXTENSION pg_stat_statements;"

	marks, digests, poolChecks = "pg_current_snapshot", "hash_array_extended", "pg_client_encoding"
)

func idleCost(t *testing.T, cluster *pgtest.Cluster) {
	const n, maxLag, ticks = 12, 600 * time.Millisecond, 5
	db := newDatabase(t, cluster, countStatements+tables(n))
	// Counting must not make this pool grow, since each of its connections is then checked again.
	conn := db.connect(db.newPool(db.dsn(), nil), "")
	for i := range n {
		r := db.start(pgfeed.Config[int64]{Conn: conn, Table: fmt.Sprint("t", i)}, db.pool, maxLag)
		r.sync()
		r.sync() // this one finds the server idle
	}
	time.Sleep(maxLag / ticks) // the pool's new connections are all checked once
	began := time.Now()
	db.exec("SELECT pg_stat_statements_reset()")
	db.eventually("leases are renewed", func() bool { time.Sleep(maxLag / ticks); return db.statements(marks) >= ticks })
	marked, checked := db.statements(marks), db.statements(poolChecks)
	if most := int(time.Since(began)*ticks/maxLag) + 2; max(marked, checked) > most || db.statements(digests)+db.logWrites() > 0 {
		t.Errorf("%d marks and %d checks of the pool, want %d of each at most; %d digests and %d writes, want none",
			marked, checked, most, db.statements(digests), db.logWrites())
	}
}

// write commits rows until the returned function is called.
func (db *database) write(commit string, pause time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(db.ctx)
	pool := db.newPool(db.dsn()+"&synchronous_commit="+commit, nil)
	var wg sync.WaitGroup
	wg.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			if _, err := pool.Exec(db.ctx, "UPDATE users SET name = name WHERE id = $1", 1+n%100); err != nil {
				db.t.Error(err)
			}
			time.Sleep(pause)
		}
	})
	return func() { cancel(); wg.Wait() }
}

func logWrites(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, countStatements+tables(4))
	conn := db.connect(db.pool, "")
	var replicas []replica
	for i := range 4 {
		replicas = append(replicas, db.sharing(conn, fmt.Sprint("t", i)))
	}
	defer db.write("off", 0)()
	began, before := time.Now(), db.logWrites()
	syncing, stop := context.WithCancel(db.ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for _, r := range replicas {
		wg.Go(func() {
			for r.Sync(syncing) == nil && syncing.Err() == nil {
				continue
			}
		})
	}
	db.eventually("barriers flush the log", func() bool { time.Sleep(50 * time.Millisecond); return db.logWrites()-before > 200 })
	if got, most := db.logWrites()-before, int(2*time.Since(began).Milliseconds())+10; got > most {
		t.Errorf("%d writes, want %d at most", got, most)
	}
}

func openTransactionWrites(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, countStatements+tables(1))
	r := db.sharing(db.connect(db.pool, ""), "users")
	r.sync()
	open, before := db.begin(""), db.logWrites()
	for range 20 {
		_, err := open.Exec(db.ctx, "UPDATE t0 SET name = name WHERE id = 1")
		db.must(err)
		r.sync()
	}
	if got := db.logWrites() - before; got > 0 {
		t.Errorf("%d writes, though nothing committed", got)
	}
}

func BenchmarkBarrier(b *testing.B) {
	cluster := pgtest.New(b, counting[0])
	for _, n := range []int{1, 6, 100} {
		for _, commit := range []string{"idle", "on", "off"} {
			b.Run(fmt.Sprintf("tables=%d/commit=%s", n, commit), func(b *testing.B) {
				db := newDatabase(b, cluster, countStatements+tables(n-1))
				conn := db.connect(db.pool, "")
				for i := range n - 1 {
					db.sharing(conn, fmt.Sprint("t", i))
				}
				r := db.sharing(conn, "users")
				if commit != "idle" {
					defer db.write(commit, 200*time.Microsecond)()
				}
				db.exec("SELECT pg_stat_statements_reset()")
				for b.Loop() {
					db.must(r.Sync(db.ctx))
				}
				b.ReportMetric(float64(db.statements(marks))/float64(b.N), "marks/op")
				b.ReportMetric(float64(db.statements(digests))/float64(b.N), "digests/op")
				b.ReportMetric(float64(db.logWrites())/b.Elapsed().Seconds(), "writes/s")
			})
		}
	}
}

func BenchmarkScan(b *testing.B) {
	const keys = 1_000_000
	db := newDatabase(b, pgtest.New(b), usersTable+rows("users", 101, keys))
	db.exec("VACUUM users")
	conn := db.connect(db.pool, "")
	for b.Loop() {
		g := newGuard(db, pgfeed.Config[int64]{Conn: conn, Table: "users", KeyColumn: "id"}, guard.Config[int64]{})
		db.must(g.Ready(db.ctx))
		g.Close()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
}
