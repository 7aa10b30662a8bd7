package pgfeed_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

// reading starts a cache of users whose loaders read the pool, up to replicaLag behind.
func (db *database) reading(pool *pgxpool.Pool, conn *pgfeed.Conn, replicaLag time.Duration) replica {
	db.t.Helper()
	source, err := pgfeed.New(pgfeed.Config[int64]{Conn: conn, Table: "users", KeyColumn: "id"})
	db.must(err)
	cache, err := cachefilter.New(cachefilter.Config[int64, string]{
		MaxCost: 1000, NegativeTTL: time.Hour, Source: source, ReplicaLag: replicaLag, Logger: quiet,
		Load: func(ctx context.Context, id int64) (name string, err error) {
			if err = pool.QueryRow(ctx, "SELECT name FROM users WHERE id = $1", id).Scan(&name); errors.Is(err, pgx.ErrNoRows) {
				err = cachefilter.ErrNotFound
			}
			return name, err
		},
	})
	db.must(err)
	db.t.Cleanup(cache.Close)
	return replica{cache, db, "users"}
}

func delayedStandby(t *testing.T) {
	skipIfShort(t)
	const delay, replicaLag = 200 * time.Millisecond, 3 * time.Second
	db := newDatabase(t, pgtest.New(t), usersTable)
	db.newRole("app", "")
	standby := pgtest.ForTest(t, func() (*pgtest.Cluster, error) { return db.cluster.DelayedStandby(delay) })
	pool := db.newPool(pgtest.DSN(standby.Addr, "app", db.name), nil)
	conn := db.connect(pool, pgtest.DSN(db.cluster.Addr, "app", db.name))
	db.wantSetupError(db.reading(pool, db.connect(pool, ""), replicaLag).Ready(db.ctx), "primary's address in DSN")
	db.wantSetupError(db.reading(pool, conn, 0).Ready(db.ctx), "ReplicaLag")
	r := db.reading(pool, conn, replicaLag).ready()

	// With replay paused, the loads are certain to read the old rows.
	db.must(standby.Exec("SELECT pg_wal_replay_pause()"))
	db.exec("UPDATE users SET name = 'changed' WHERE id = 1; DELETE FROM users WHERE id = 2; INSERT INTO users VALUES (500, 'new')")
	r.sync()
	r.want(1, "user 1")
	r.want(500, "")
	_, _ = r.GetOrLoad(db.ctx, 2)
	db.must(standby.Exec("SELECT pg_wal_replay_resume()"))
	time.Sleep(replicaLag)
	r.sync()
	r.want(1, "changed")
	r.want(2, "")
	r.want(500, "new")
	if s := r.guardStats(); s.Wrong != 0 || s.Rebuilds != 0 {
		t.Errorf("%+v", s)
	}

	db.must(standby.Promote())
	r.wantDistrust("another server")
}

func strangeStandbys(t *testing.T) {
	skipIfShort(t)
	db := newDatabase(t, pgtest.New(t), usersTable)
	wantRefused := func(standby *pgtest.Cluster, database string) {
		t.Helper()
		pool := db.newPool(pgtest.DSN(standby.Addr, "postgres", database), nil)
		db.wantSetupError(db.reading(pool, db.connect(pool, db.dsn()), time.Second).Ready(db.ctx), "another server or database")
	}
	db.must(db.cluster.Exec(usersTable))
	successor := pgtest.ForTest(t, db.cluster.Standby)
	wantRefused(successor, "postgres")

	db.must(successor.Promote())
	db.must(successor.Exec("CHECKPOINT"))
	wantRefused(pgtest.ForTest(t, successor.Standby), db.name)

	origin := func(cluster *pgtest.Cluster) string {
		feed := db.open(pgfeed.Config[int64]{Conn: db.connect(nil, pgtest.DSN(cluster.Addr, "postgres", db.name)), Table: "users"})
		return feed.(interface{ Hints() guard.Hints }).Hints().Origin
	}
	if first, second, other := origin(db.cluster), origin(db.cluster), origin(successor); first != second || first == other {
		t.Errorf("two feeds of one server have the origins %q and %q, and one of its successor has %q", first, second, other)
	}

	// The database postgres has the same id in every system.
	stranger := pgtest.New(t)
	db.must(stranger.Exec(usersTable))
	db.name = "postgres"
	wantRefused(pgtest.ForTest(t, stranger.Standby), db.name)
}
