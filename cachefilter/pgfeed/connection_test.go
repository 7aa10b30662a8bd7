package pgfeed_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestConnections(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"through PgBouncer":                         pgBouncer,
		"rotated credentials are used":              rotatedCredentials,
		"a busy pool does not end the lease":        busyPool,
		"a role's timeouts and read-only default":   strictRole,
		"a database that is made read-only":         readOnlyDatabase,
		"it is made read-only while the slot waits": readOnlyDuringSlot,
		"a connection that was busy is asked later": busyConnectionElsewhere,
	})
}

func pgBouncer(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	for _, settings := range [][]string{nil, {"ignore_startup_parameters=options,replication"}} {
		bouncer := pgtest.ForTest(t, func() (*pgtest.Bouncer, error) { return cluster.Bouncer(settings...) })
		dsn := func(database string) string {
			return pgtest.DSN(bouncer.Addr, "postgres", database) + "&default_query_exec_mode=exec"
		}
		pool := db.newPool(dsn(db.name), nil)
		start := func(pool *pgxpool.Pool, dsn string) replica {
			return db.start(pgfeed.Config[int64]{Conn: db.connect(pool, dsn), Table: "users"}, pool, 0)
		}
		db.wantSetupError(start(nil, dsn(db.name)).Ready(db.ctx), "PgBouncer")
		db.wantSetupError(start(pool, "").Ready(db.ctx), "PgBouncer")
		db.wantSetupError(start(db.newPool(dsn("postgres"), nil), db.dsn()).Ready(db.ctx), "another server or database")

		r := start(pool, db.dsn()).ready()
		db.exec("INSERT INTO users SELECT max(id) + 1, 'pooled' FROM users")
		r.sync()
		r.want(101, "pooled")
	}
}

func (db *database) newRole(name, settings string) {
	db.t.Helper()
	db.exec(fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'; GRANT SELECT ON users TO %[1]s", name, pgtest.Password))
	for _, setting := range strings.Fields(settings) {
		db.exec("ALTER ROLE " + name + " SET " + setting)
	}
}

func rotatedCredentials(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	db.newRole("rotating", "")
	file := filepath.Join(t.TempDir(), "pgpass")
	var password atomic.Value
	rotate := func(to string) {
		db.exec("ALTER ROLE rotating PASSWORD '" + to + "'")
		password.Store(to)
		db.must(os.WriteFile(file, []byte("*:*:*:*:"+to), 0o600))
	}
	rotate("first")
	dsn := "postgres://rotating@" + cluster.Addr + "/" + db.name + "?sslmode=disable"
	pool := db.newPool(dsn, func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { c.Password = password.Load().(string); return nil }
	})
	replicas := []replica{
		db.sharing(db.connect(pool, ""), "users"), db.sharing(db.connect(pool, dsn), "users"), db.replica(dsn+"&passfile="+file, 0),
	}
	rotate("second")
	db.kill("walsender")
	for _, r := range replicas {
		r.sync()
		r.wantRescans(1)
	}
}

func busyPool(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	pool := db.newPool(db.dsn()+"&pool_max_conns=1", nil)
	r := db.start(pgfeed.Config[int64]{Conn: db.connect(pool, ""), Table: "users"}, pool, shortLag).ready()
	held, err := pool.Acquire(db.ctx)
	db.must(err)
	defer held.Release()
	time.Sleep(shortLag)
	r.sync()
	r.ready().wantRescans(0)
}

func strictRole(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	settings := `statement_timeout=100 lock_timeout=100 idle_in_transaction_session_timeout=100 idle_session_timeout=100
		wal_sender_timeout=100 default_transaction_read_only=on default_transaction_isolation=serializable`
	if db.count("SELECT count(*) FROM pg_settings WHERE name = 'transaction_timeout'") > 0 {
		settings += " transaction_timeout=100"
	}
	db.newRole("strict", settings)
	source, err := pgfeed.New(pgfeed.Config[int64]{
		DSN: pgtest.DSN(cluster.Addr, "strict", db.name) + "&statement_timeout=100", Publication: "keys", Table: "users", KeyColumn: "id",
	})
	db.must(err)

	// Each step waits for longer than the timeouts allow.
	const pause = 250 * time.Millisecond
	holdUp := func(sql string) {
		tx := db.begin(sql)
		time.AfterFunc(pause, func() { _ = tx.Conn().PgConn().Conn().Close() })
	}
	holdUp("SELECT pg_current_xact_id()")
	feed, err := source.Open(db.ctx)
	db.must(err)
	defer feed.Close()
	time.Sleep(pause)
	holdUp("LOCK users")
	for _, err := range feed.Keys(db.ctx) {
		db.must(err)
	}

	inserted := make(chan []int64, 1)
	go feed.Follow(db.ctx, func(c guard.Change[int64]) { inserted <- c.Inserted }) //nolint:errcheck // Barrier has its error
	db.exec("SET LOCAL synchronous_commit = off; INSERT INTO users VALUES (500, 'new')")
	if db.must(feed.Barrier(db.ctx)); len(inserted) != 1 {
		t.Error("the barrier passed an insert")
	}
}

func readOnlyDatabase(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	replicas := []replica{db.replica(db.dsn(), 0), db.replica(db.dsn()+"&target_session_attrs=primary", 0)}
	db.exec("ALTER DATABASE " + db.name + " SET default_transaction_read_only = on")
	for _, r := range replicas {
		db.wantSetupError(r.Sync(db.ctx), "read-only")
	}
}

func readOnlyDuringSlot(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	open := db.begin("INSERT INTO users VALUES (500, 'open')")
	r := db.start(pgfeed.Config[int64]{DSN: db.dsn(), Publication: "keys", Table: "users"}, db.pool, 0)
	r.wantWaitFor(open)
	db.exec("ALTER DATABASE " + db.name + " SET default_transaction_read_only = on")
	db.must(open.Commit(db.ctx))
	db.wantSetupError(r.Sync(db.ctx), "read-only")
}

// The pool hands out the connection that came back last, so one below it is
// used only in a burst.
func busyConnectionElsewhere(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	var astray atomic.Bool
	var releases atomic.Int32
	pool := db.newPool(db.dsn(), func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			if astray.Swap(false) {
				c.Database = "postgres"
			}
			return nil
		}
		c.ConnConfig.Tracer = releaseCounter{count: &releases}
	})
	r := db.start(pgfeed.Config[int64]{Conn: db.connect(pool, ""), Table: "users"}, pool, time.Hour).ready()
	acquire := func() *pgxpool.Conn {
		db.eventually("the feed leaves the pool alone", func() bool {
			before := releases.Load()
			time.Sleep(100 * time.Millisecond)
			return releases.Load() == before
		})
		conn, err := pool.Acquire(db.ctx)
		db.must(err)
		t.Cleanup(conn.Release)
		return conn
	}
	right := acquire()
	astray.Store(true)
	wrong := acquire()
	right.Release()
	before := releases.Load()
	db.eventually("the idle connection is asked", func() bool { db.must(r.Sync(db.ctx)); return releases.Load() > before })
	right = acquire()
	wrong.Release()
	right.Release()
	db.eventually("trust ends", func() bool { return errors.Is(r.Sync(db.ctx), guard.ErrSetup) || r.Stats().Guard.Rebuilds > 0 })
}

type releaseCounter struct {
	pgx.QueryTracer // never called: the test runs no query on the pool
	count           *atomic.Int32
}

func (c releaseCounter) TraceRelease(*pgxpool.Pool, pgxpool.TraceReleaseData) { c.count.Add(1) }
