package pgfeed_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestPublishing(t *testing.T) {
	onOneServer(t, []string{"synchronous_standby_names=missing", "synchronous_commit=local"}, map[string]func(*testing.T, *pgtest.Cluster){
		"a change that is logged and not yet visible":   invisibleUnpublishing,
		"a key's label is renamed beside an open write": labelSpansWrite,
		"a new table waits for open writes only once":   newTableWaitsOnce,
		"an ancestor is published for a moment":         passingAncestor,
		"a partitioned table enters a published schema": rootEntersSchema,
		"its move out is logged and not yet visible":    rootLeavesInvisibly,
		"a table is an exception":                       exceptedTable,
	})
}

// stall commits sql, which stays invisible while it waits for a standby that is missing.
func (db *database) stall(sql string) (release func()) {
	db.t.Helper()
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	pool := db.newPool(db.dsn()+"&synchronous_commit=on", nil)
	ended, end := context.WithCancel(context.Background())
	go func() {
		defer end()
		if _, err := pool.Exec(ended, sql); err != nil {
			db.t.Error(err)
		}
	}()
	release = sync.OnceFunc(func() {
		for ended.Err() == nil { // the statement may commit more than once
			db.must(db.cluster.Exec("SELECT pg_cancel_backend(pid)" + waiting))
		}
	})
	db.eventually("the commit waits", func() bool { return db.count("SELECT count(*)"+waiting) == 1 })
	return release
}

// wantRescanToWait fails if the guard is trusted again after the change that it has yet to notice.
func wantRescanToWait(db *database, stats func() guard.Stats) {
	db.t.Helper()
	db.eventually("the rescan waits", func() bool {
		s := stats()
		if s.State == guard.Trusted && s.Rebuilds > 0 {
			db.t.Fatalf("it did not wait: %+v", s)
		}
		return strings.Contains(s.Reason, "pid")
	})
}

func (r replica) guardStats() guard.Stats { return r.Stats().Guard }

func invisibleUnpublishing(t *testing.T, cluster *pgtest.Cluster) {
	for _, tc := range []struct{ schema, change string }{
		{usersTable, "ALTER PUBLICATION keys DROP TABLE users"},
		{usersTable, "ALTER PUBLICATION keys SET (publish = 'update')"},
		{partitioned + ";" + attachHigh, "ALTER TABLE users DETACH PARTITION high CONCURRENTLY"},
	} {
		t.Run(tc.change, func(t *testing.T) {
			db := newDatabase(t, cluster, strings.Replace(tc.schema, "50000", "1001", 1))
			r := db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, shortLag).ready()
			defer db.stall(tc.change)()
			db.exec("INSERT INTO users VALUES (60000, 'unstreamed')")
			wantRescanToWait(db, r.guardStats)
			r.want(60000, "unstreamed")

			// A new slot waits too.
			late := db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, 0)
			db.eventually("the slot waits", func() bool { return strings.Contains(late.guardStats().Reason, "pid") })
		})
	}
}

// The stream spells the open transaction's row with the old label.
func labelSpansWrite(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TYPE plan AS ENUM ('free'); CREATE TABLE plans (k plan PRIMARY KEY); CREATE PUBLICATION keys FOR TABLE plans")
	g := newGuard(db, pgfeed.Config[string]{Conn: db.connect(db.pool, ""), Table: "plans", KeyColumn: "k"}, guard.Config[string]{MaxLag: shortLag})
	wantKeys(db, g)
	open := db.begin("INSERT INTO plans VALUES ('free')")
	db.exec("ALTER TYPE plan RENAME VALUE 'free' TO 'basic'")
	wantRescanToWait(db, g.Stats)
	db.must(open.Commit(db.ctx))
	wantKeys(db, g, "basic")
}

func newTableWaitsOnce(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, strings.Replace(partitioned, "50000", "1001", 1)+"; CREATE TABLE other (n int)")
	r := db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, shortLag).ready()
	write := func() pgx.Tx { return db.begin("INSERT INTO other VALUES (1)") }
	open := write()
	db.exec(attachHigh)
	wantRescanToWait(db, r.guardStats)
	db.must(open.Commit(db.ctx))
	r.sync()
	write()
	db.exec("TRUNCATE users")
	r.sync()
}

func passingAncestor(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TABLE everyone (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE users PARTITION OF everyone DEFAULT;
		CREATE PUBLICATION keys FOR TABLE users WITH (publish_via_partition_root)`)
	r := db.sharing(db.connect(db.pool, ""), "users")
	db.exec("ALTER PUBLICATION keys ADD TABLE everyone; INSERT INTO users VALUES (1, 'renamed'); ALTER PUBLICATION keys DROP TABLE everyone")
	r.sync()
	r.want(1, "renamed")
}

// followRoot follows a table whose partition is published only through the root's schema.
func followRoot(t *testing.T, cluster *pgtest.Cluster) (*database, replica) {
	t.Helper()
	db := newDatabase(t, cluster, `
		CREATE SCHEMA away;
		CREATE TABLE users (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE away.part PARTITION OF users DEFAULT`)
	db.needs(15)
	db.exec("CREATE PUBLICATION keys FOR TABLES IN SCHEMA public")
	return db, db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, shortLag).ready()
}

// A sender that has passed over a partition's row is not told that its root has moved.
func rootEntersSchema(t *testing.T, cluster *pgtest.Cluster) {
	db, r := followRoot(t, cluster)
	db.exec("ALTER TABLE users SET SCHEMA away; INSERT INTO away.users VALUES (1, 'passed over'); ALTER TABLE away.users SET SCHEMA public")
	r.sync()
	db.exec("INSERT INTO users VALUES (2, 'published')")
	r.sync()
	r.want(2, "published")
}

func rootLeavesInvisibly(t *testing.T, cluster *pgtest.Cluster) {
	db, r := followRoot(t, cluster)
	writer := db.newPool(db.dsn()+"&pool_max_conns=1", nil)
	// Only a connection's first insert into a partition locks the root.
	_, err := writer.Exec(db.ctx, "BEGIN; INSERT INTO away.part VALUES (1, ''); ROLLBACK")
	db.must(err)
	defer db.stall("ALTER TABLE users SET SCHEMA away")()
	_, err = writer.Exec(db.ctx, "INSERT INTO away.part VALUES (1, 'unstreamed')")
	db.must(err)
	ctx, cancel := context.WithTimeout(db.ctx, time.Second)
	defer cancel()
	if r.Sync(ctx) == nil {
		t.Fatalf("Sync passed without the row: %+v", r.guardStats())
	}
	wantRescanToWait(db, r.guardStats)
}

// FOR ALL TABLES EXCEPT, after version 18, lists its exceptions where other
// publications list their tables. This makes such a catalog by hand.
func exceptedTable(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"UPDATE pg_publication SET puballtables = true")
	err := db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, 0).Ready(db.ctx)
	db.wantSetupError(err, "exception of public.users")
}
