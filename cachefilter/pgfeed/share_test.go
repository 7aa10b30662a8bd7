package pgfeed_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestSharing(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"caches join and leave one slot under writes":     joiningAndLeaving,
		"one table's trouble does not disturb the others": troubleIsContained,
		"a rescan waits for no open transaction":          rescanBesideOpenWrites,
		"a write that spans ADD TABLE is waited out":      writeSpansPublishing,
		"a wait for the slot names the backend":           slotWaitIsNamed,
		"a closed Conn ends trust and drops its slot":     closedConn,
		"a Conn keeps its database from being dropped":    dropDatabase,
		"a feed that is closed unread gives up its turn":  unreadFeeds,
	})
}

// tables returns the schema for users and n more like it, named t0, t1 and so on.
func tables(n int) string {
	schema := usersTable
	for i := range n {
		schema += fmt.Sprintf(`CREATE TABLE t%d (LIKE users INCLUDING ALL); INSERT INTO t%[1]d TABLE users;
			ALTER PUBLICATION keys ADD TABLE t%[1]d;`, i)
	}
	return schema
}

func (db *database) wantSlots(want []string) {
	db.t.Helper()
	if got := db.slots(); !slices.Equal(got, want) {
		db.t.Fatalf("the slots are %v, want %v", got, want)
	}
}

func joiningAndLeaving(t *testing.T, cluster *pgtest.Cluster) {
	const n = 6
	db, seed := newDatabase(t, cluster, tables(n)), testseed.Seed(t)
	conn := db.connect(db.pool, "")
	db.sharing(conn, "users").Close()
	slot := db.slots()

	writing, stop := context.WithCancel(db.ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for w, commit := range []string{"on", "off"} {
		wg.Go(func() {
			for rng := testseed.Fork(seed, w); writing.Err() == nil; {
				_, err := db.pool.Exec(db.ctx, "SET LOCAL synchronous_commit = "+commit+fmt.Sprintf([...]string{
					"; DELETE FROM t%d WHERE id = %d",
					"; INSERT INTO t%d VALUES (%d, random()) ON CONFLICT (id) DO UPDATE SET name = random()",
				}[rng.IntN(2)], rng.IntN(n), rng.IntN(200)))
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	var replicas []replica
	for i := range 2 * n { // two caches for each table, and all at once
		replicas = append(replicas, db.start(pgfeed.Config[int64]{Conn: conn, Table: fmt.Sprint("t", i%n)}, db.pool, 0))
	}
	for _, r := range replicas {
		r.ready()
		db.sharing(conn, r.table).Close()
		for id := range int64(50) {
			_, _ = r.GetOrLoad(db.ctx, id)
		}
	}
	stop()
	wg.Wait()

	for _, r := range replicas {
		r.sync()
		r.wantRescans(0)
		for id := range int64(50) {
			var name string
			db.must(db.pool.QueryRow(db.ctx, "SELECT coalesce(max(name), '') FROM "+r.table+" WHERE id = $1", id).Scan(&name))
			r.want(id, name)
		}
	}
	if db.wantSlots(slot); len(slot) != 1 {
		t.Errorf("slots: %v", slot)
	}
}

func troubleIsContained(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, tables(4))
	conn := db.connect(db.pool, "")
	bystander, truncated, dropped := db.sharing(conn, "users"), db.sharing(conn, "t0"), db.sharing(conn, "t1")
	slot := db.slots()

	stuck, unstick := context.WithCancel(db.ctx)
	defer unstick()
	slow := newGuard(db, pgfeed.Config[int64]{Conn: conn, Table: "t2", KeyColumn: "id"}, guard.Config[int64]{OnChange: func([]int64) { <-stuck.Done() }})
	db.must(slow.Ready(db.ctx))
	unparsable := db.start(pgfeed.Config[int64]{Conn: conn, Table: "t3", ParseKey: func(string) (int64, error) { return 0, pgx.ErrNoRows }}, db.pool, 0)
	db.wantSetupError(unparsable.Ready(db.ctx), "ParseKey")

	db.exec("TRUNCATE t0; DROP TABLE t1; INSERT INTO t2 VALUES (500, 'slow')")
	db.exec("INSERT INTO t2 VALUES (501, 'slow'); INSERT INTO users VALUES (500, 'new')")
	db.wantSetupError(dropped.Sync(db.ctx), "no table")
	truncated.sync()
	lock := db.begin("LOCK t0, t2")
	bystander.sync()
	bystander.want(500, "new")
	db.sharing(conn, "users").want(500, "new")
	db.must(lock.Rollback(db.ctx))

	unstick()
	if db.must(slow.Sync(db.ctx)); slow.Absent(501) || slow.Stats().Rebuilds != 0 {
		t.Errorf("the slow guard: %+v", slow.Stats())
	}
	bystander.wantRescans(0)
	db.wantSlots(slot)
}

func rescanBesideOpenWrites(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, tables(1))
	conn := db.connect(db.pool, "")
	r := db.sharing(conn, "users")
	open := db.begin("INSERT INTO t0 VALUES (500, 'open')")
	db.exec("TRUNCATE users")
	r.sync()
	r.wantRescans(1)

	joined := db.sharing(conn, "t0")
	joined.want(500, "")
	db.must(open.Commit(db.ctx))
	joined.sync()
	joined.want(500, "open")
}

func (r replica) wantWaitFor(tx pgx.Tx) {
	r.db.t.Helper()
	pid := fmt.Sprint("pid ", tx.Conn().PgConn().PID())
	r.db.eventually("Stats names "+pid, func() bool { return strings.Contains(r.Stats().Guard.Reason, pid) })
	ended, cancel := context.WithCancel(r.db.ctx)
	cancel()
	if err := r.Ready(ended); err == nil || !strings.Contains(err.Error(), pid) {
		r.db.t.Errorf("Ready = %v, want it to name %s", err, pid)
	}
}

func writeSpansPublishing(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"CREATE TABLE late (LIKE users INCLUDING ALL)")
	conn := db.connect(db.pool, "")
	db.sharing(conn, "users")
	spanning := db.begin("INSERT INTO late VALUES (1, 'unpublished')")
	db.exec("ALTER PUBLICATION keys ADD TABLE late")
	r := db.start(pgfeed.Config[int64]{Conn: conn, Table: "late"}, db.pool, 0)
	r.wantWaitFor(spanning)
	_, err := spanning.Exec(db.ctx, "INSERT INTO late VALUES (2, 'published')")
	db.must(err)
	db.must(spanning.Commit(db.ctx))
	r.sync()
	db.exec("INSERT INTO late VALUES (3, 'later')")
	r.sync()
	r.want(1, "unpublished")
	r.want(3, "later")
}

func slotWaitIsNamed(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, tables(1))
	open := db.begin("INSERT INTO t0 VALUES (500, 'open')")
	abandoned := db.start(pgfeed.Config[int64]{DSN: db.dsn(), Publication: "keys", Table: "users"}, db.pool, 0)
	abandoned.wantWaitFor(open)
	abandoned.Close()
	db.eventually("the unfinished slot is dropped", func() bool { return len(db.slots()) == 0 })

	r := db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, 0)
	r.wantWaitFor(open)
	db.must(open.Commit(db.ctx))
	r.ready()
}

func closedConn(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	conn := db.connect(db.pool, "")
	r := db.sharing(conn, "users")
	conn.Close()
	db.wantSlots(nil)
	db.exec("INSERT INTO users VALUES (500, 'new')")
	db.wantSetupError(r.Sync(db.ctx), "closed")
	r.want(500, "new")
}

func unreadFeeds(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"ANALYZE users")
	source, err := pgfeed.New(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users", KeyColumn: "id"})
	db.must(err)
	for i := range 10 {
		feed, err := source.Open(db.ctx)
		db.must(err)
		if keys := feed.(interface{ Hints() guard.Hints }).Hints().Keys; keys < 100 || keys > 200 {
			t.Errorf("100 rows are estimated at %d", keys)
		}
		if i%2 == 0 {
			for _, err := range feed.Keys(db.ctx) {
				db.must(err)
				break
			}
		}
		feed.Close()
	}
}
