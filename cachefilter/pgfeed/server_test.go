package pgfeed_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

// These need a server each and mostly wait, so all run at once.
func TestServerEvents(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	defer wg.Wait()
	for name, test := range map[string]func(*testing.T){
		"a silent connection":                        silentConnection,
		"a sender that is too busy to answer":        busySender,
		"a synchronous standby stalls":               stalledStandby,
		"a process stops in its scans":               pausedScans,
		"a Conn with no cache is no standby":         idleConnIsNoStandby,
		"the loaders read a delayed standby":         delayedStandby,
		"a standby of another server is refused":     strangeStandbys,
		"a switchover":                               switchover,
		"transaction ids wrap, and then a restart":   wraparoundAndRestart,
		"a sender and a slot are left for a standby": scarceSenders,
	} {
		wg.Go(func() { t.Run(name, test) })
	}
}

// pastPatience is long enough for a feed to give up on a silent server.
const pastPatience = server.Patience + 1500*time.Millisecond

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for several seconds")
	}
}

func silentConnection(t *testing.T) {
	skipIfShort(t)
	db := newDatabase(t, pgtest.New(t), usersTable)
	p := newProxy(t, db.cluster.Addr)
	r := db.replica(pgtest.DSN(p.addr, "postgres", db.name), shortLag)
	wantFreshAfterLag(r, shortLag, func() { p.silent.Store(true) })
	if s := r.Stats().Guard; s.State != guard.Lagging || s.Lag < shortLag {
		t.Errorf("%+v", s)
	}
	p.silent.Store(false)
	wantTrustBack(r)
}

// A sender does not answer while it reads through the rewrite of a large table.
// Here it waits instead for a catalog that it needs to decode a row.
func busySender(t *testing.T) {
	skipIfShort(t)
	db := newDatabase(t, pgtest.New(t), usersTable+"CREATE TABLE other (n int DEFAULT 1)")
	r := db.replica(db.dsn(), 0)
	row := db.begin("INSERT INTO other VALUES (2)")
	lock := db.begin("LOCK pg_attrdef")
	db.must(row.Commit(db.ctx))
	time.Sleep(pastPatience)
	if s := r.Stats().Guard; s.State != guard.Lagging {
		t.Errorf("%+v", s)
	}
	db.must(lock.Rollback(db.ctx))
	r.sync()
	r.wantRescans(0)
}

// A commit that waits for a standby is in the log, and streamed, while other
// connections still see the old row.
func stalledStandby(t *testing.T) {
	skipIfShort(t)
	db := newDatabase(t, pgtest.New(t), usersTable)
	conn := db.connect(db.pool, "")
	r := db.start(pgfeed.Config[int64]{Conn: conn, Table: "users"}, db.pool, time.Hour).ready()
	db.must(db.cluster.Set("synchronous_standby_names", "missing"))

	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	var wg sync.WaitGroup
	defer wg.Wait()
	var stalled atomic.Bool
	wg.Go(func() { // until the server has taken up the setting
		for n := 0; !stalled.Load() && db.ctx.Err() == nil; n++ {
			_, _ = db.pool.Exec(db.ctx, "UPDATE users SET name = $1 WHERE id = 1", fmt.Sprint("name ", n))
		}
	})
	db.eventually("a commit waits", func() bool { return db.count("SELECT count(*)"+waiting) == 1 })
	stalled.Store(true)

	stall, cancel := context.WithTimeout(db.ctx, pastPatience)
	defer cancel()
	if err := r.Sync(stall); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Sync passed a commit that is not visible: %v", err)
	}
	old, err := r.GetOrLoad(db.ctx, 1)
	db.must(err)
	joiner := db.start(pgfeed.Config[int64]{Conn: conn, Table: "users"}, db.pool, 0)
	db.eventually("a joiner waits", func() bool { return strings.Contains(joiner.Stats().Guard.Reason, "synchronous standby") })

	db.exec("SELECT pg_cancel_backend(pid)" + waiting)
	wg.Wait()
	r.sync()
	joiner.sync()
	if name, err := r.GetOrLoad(db.ctx, 1); name == old || err != nil {
		t.Errorf("got %q, %v after the commit", name, err)
	}
	r.wantRescans(0)

	db.must(db.cluster.Set("synchronous_standby_names", "*"))
	db.eventually("the feed refuses to be a standby", func() bool { return errors.Is(r.Sync(db.ctx), guard.ErrSetup) })
}

func (r replica) wantDistrust(reason string) {
	r.db.t.Helper()
	r.db.eventually("trust ends because of "+reason, func() bool {
		s := r.Stats().Guard
		return s.State != guard.Trusted && strings.Contains(s.Reason, reason)
	})
}

func switchover(t *testing.T) {
	db := newDatabase(t, pgtest.New(t), usersTable)
	old, standby := db.cluster, pgtest.ForTest(t, db.cluster.Standby)
	standbyDSN, eitherDSN := pgtest.DSN(standby.Addr, "postgres", db.name), pgtest.FailoverDSN("postgres", db.name, old.Addr, standby.Addr)
	start := func(loaders, pool *pgxpool.Pool, dsn string) replica {
		return db.start(pgfeed.Config[int64]{Conn: db.connect(pool, dsn), Table: "users"}, loaders, shortLag)
	}
	onStandby := db.newPool(standbyDSN, nil)
	db.wantSetupError(start(onStandby, onStandby, "").Ready(db.ctx), "standby")
	db.wantSetupError(start(onStandby, nil, standbyDSN).Ready(db.ctx), "standby")
	db.wantSetupError(start(onStandby, onStandby, db.dsn()).Ready(db.ctx), "Pool reaches a standby")

	// This pool moves, as with a name in DNS, while the old primary runs on.
	var addr atomic.Pointer[string]
	addr.Store(&old.Addr)
	moving := db.newPool(db.dsn(), func(c *pgxpool.Config) {
		c.ConnConfig.DialFunc = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *addr.Load())
		}
	})
	either := db.newPool(eitherDSN, nil)
	byName, pinned := start(moving, moving, "").ready(), start(either, either, db.dsn()).ready()
	followers := []replica{byName, start(either, either, "").ready(), start(either, nil, eitherDSN).ready()}
	stranded := start(either, nil, db.dsn()).ready()

	addr.Store(&standby.Addr)
	moving.Reset()
	byName.wantDistrust("standby")

	db.must(old.Fence())
	db.must(standby.Promote())
	stranded.wantDistrust("read-only")
	either.Reset()
	pinned.wantDistrust("another server")
	db.pool = onStandby
	db.exec("INSERT INTO users VALUES (500, 'new')")
	for _, r := range followers {
		wantTrustBack(r)
	}
}

func wraparoundAndRestart(t *testing.T) {
	cluster := pgtest.New(t)
	if err := cluster.NearWraparound(40); err != nil {
		t.Fatal(err)
	}
	db := newDatabase(t, cluster, usersTable)
	conn := db.connect(db.pool, "")
	r := db.start(pgfeed.Config[int64]{Conn: conn, Table: "users"}, db.pool, shortLag).ready()
	early := db.begin("INSERT INTO users VALUES (200, 'early')")
	for id := range 60 {
		db.exec("INSERT INTO users VALUES ($1, 'wrapping')", 1000+id)
	}
	late := db.sharing(conn, "users")
	db.must(early.Commit(db.ctx))
	for _, r := range []replica{r, late} {
		r.sync()
		r.want(200, "early")
		r.wantRescans(0)
	}
	if db.count("SELECT (pg_current_xact_id()::text::int8 >> 32)::int") != 1 {
		t.Error("the ids did not wrap")
	}
	wantFreshAfterLag(r, shortLag, func() { db.must(cluster.Restart()); db.pool.Reset() })
	wantTrustBack(r)
}

func scarceSenders(t *testing.T) {
	db := newDatabase(t, pgtest.New(t, "max_wal_senders=3"), usersTable)
	var replicas []replica
	for range 4 {
		replicas = append(replicas, db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users"}, db.pool, 0))
	}
	db.eventually("two feeds run, and the others say why they do not", func() bool {
		var trusted, refused int
		for _, r := range replicas {
			if err := r.Ready(db.ctx); err == nil {
				trusted++
			} else if errors.Is(err, guard.ErrSetup) && strings.Contains(err.Error(), "free for a standby") {
				refused++
			}
		}
		return trusted == 2 && refused == 2
	})
	if senders := db.count("SELECT count(*) FROM pg_stat_replication"); senders != 2 {
		t.Errorf("%d senders are in use", senders)
	}
}
