package pgfeed_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// deadline only keeps a broken test from hanging.
const deadline = time.Minute

var quiet = slog.New(slog.DiscardHandler)

const usersTable = `
	CREATE TABLE users (id bigint PRIMARY KEY, name text NOT NULL);
	INSERT INTO users SELECT n, 'user ' || n FROM generate_series(1, 100) n;
	CREATE PUBLICATION keys FOR TABLE users;`

// onOneServer runs the tests in turn. Creating a slot waits for the open
// transactions of all databases, so they would hold each other up.
func onOneServer(t *testing.T, settings []string, tests map[string]func(*testing.T, *pgtest.Cluster)) {
	t.Parallel()
	cluster := pgtest.New(t, settings...)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(t, cluster) })
	}
}

// A database belongs to one test.
type database struct {
	t       testing.TB
	ctx     context.Context
	cluster *pgtest.Cluster
	name    string
	pool    *pgxpool.Pool
}

var databases atomic.Int32

func newDatabase(t testing.TB, cluster *pgtest.Cluster, schema string, options ...string) *database {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	db := &database{t: t, ctx: ctx, cluster: cluster, name: fmt.Sprint("db", databases.Add(1))}
	db.must(cluster.Exec("CREATE DATABASE " + db.name + " " + strings.Join(options, " ")))
	db.pool = db.newPool(db.dsn()+"&pool_max_conns=8", nil)
	db.exec(schema)
	return db
}

func (db *database) newPool(dsn string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	db.t.Helper()
	config, err := pgxpool.ParseConfig(dsn)
	db.must(err)
	if adjust != nil {
		adjust(config)
	}
	pool, err := pgxpool.NewWithConfig(db.ctx, config)
	db.must(err)
	db.t.Cleanup(pool.Close)
	return pool
}

// connect returns a Conn for the publication keys.
func (db *database) connect(pool *pgxpool.Pool, dsn string) *pgfeed.Conn {
	db.t.Helper()
	conn, err := pgfeed.Connect(pgfeed.Database{Pool: pool, DSN: dsn, Publication: "keys"})
	db.must(err)
	db.t.Cleanup(conn.Close)
	return conn
}

// begin leaves a transaction open after running sql.
func (db *database) begin(sql string) pgx.Tx {
	db.t.Helper()
	tx, err := db.pool.Begin(db.ctx)
	db.must(err)
	db.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(db.ctx, sql)
	db.must(err)
	return tx
}

// needs skips the test on a server before the major version.
func (db *database) needs(version int) {
	db.t.Helper()
	if db.count("SELECT current_setting('server_version_num')::int") < version*1_00_00 {
		db.t.Skipf("needs PostgreSQL %d", version)
	}
}

// slots names the replication slots of the database.
func (db *database) slots() (names []string) {
	db.t.Helper()
	db.must(db.pool.QueryRow(db.ctx, "SELECT array_agg(slot_name::text) FROM pg_replication_slots WHERE database = current_database()").Scan(&names))
	return names
}

func (db *database) wantSetupError(err error, cause string) {
	db.t.Helper()
	if !errors.Is(err, guard.ErrSetup) || !strings.Contains(err.Error(), cause) {
		db.t.Fatalf("got %v, want a set-up error about %q", err, cause)
	}
}

func (db *database) dsn() string { return pgtest.DSN(db.cluster.Addr, "postgres", db.name) }

func (db *database) must(err error) {
	db.t.Helper()
	if err != nil {
		db.t.Fatal(err)
	}
}

func (db *database) exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.pool.Exec(db.ctx, sql, args...)
	db.must(err)
}

func (db *database) count(query string) (n int) {
	db.t.Helper()
	db.must(db.pool.QueryRow(db.ctx, query).Scan(&n))
	return n
}

// kill ends the feed's connections of one backend type.
func (db *database) kill(backend string) {
	db.t.Helper()
	db.exec(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
		WHERE application_name = 'cuckoocache' AND datname = current_database() AND backend_type = $1`, backend)
}

func (db *database) eventually(what string, holds func() bool) {
	db.t.Helper()
	for !holds() {
		if db.ctx.Err() != nil {
			db.t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// A replica is one service's cache of a table of ids and names.
type replica struct {
	*cachefilter.Cache[int64, string]
	db    *database
	table string
}

// replica starts a cache of users with a slot of its own.
func (db *database) replica(dsn string, maxLag time.Duration) replica {
	db.t.Helper()
	return db.start(pgfeed.Config[int64]{DSN: dsn, Publication: "keys", Table: "users"}, db.pool, maxLag).ready()
}

// sharing starts a cache of a table like users, on conn.
func (db *database) sharing(conn *pgfeed.Conn, table string) replica {
	db.t.Helper()
	return db.start(pgfeed.Config[int64]{Conn: conn, Table: table}, db.pool, 0).ready()
}

func (db *database) start(c pgfeed.Config[int64], loaders *pgxpool.Pool, maxLag time.Duration) replica {
	db.t.Helper()
	c.KeyColumn = "id"
	return replica{newCache(db, c, maxLag, func(ctx context.Context, id int64) pgx.Row {
		return loaders.QueryRow(ctx, "SELECT name::text FROM "+c.Table+" WHERE id = $1", id)
	}), db, c.Table}
}

// newCache answers from its filter alone, so that no load hides a wrong feed.
func newCache[K comparable](db *database, c pgfeed.Config[K], maxLag time.Duration, query func(context.Context, K) pgx.Row) *cachefilter.Cache[K, string] {
	db.t.Helper()
	source, err := pgfeed.New(c)
	db.must(err)
	cache, err := cachefilter.New(cachefilter.Config[K, string]{
		MaxCost: 10_000, NegativeTTL: time.Hour, Source: source, MaxLag: maxLag, Logger: quiet, EventualAbsent: true,
		Load: func(ctx context.Context, key K) (value string, err error) {
			if err = query(ctx, key).Scan(&value); errors.Is(err, pgx.ErrNoRows) {
				err = cachefilter.ErrNotFound
			}
			return value, err
		},
	})
	db.must(err)
	db.t.Cleanup(cache.Close)
	return cache
}

func newGuard[K comparable](db *database, c pgfeed.Config[K], config guard.Config[K]) *guard.Guard[K] {
	db.t.Helper()
	source, err := pgfeed.New(c)
	db.must(err)
	config.Source, config.Logger = source, cmp.Or(config.Logger, quiet)
	g, err := guard.New(config)
	db.must(err)
	db.t.Cleanup(g.Close)
	return g
}

func (r replica) ready() replica {
	r.db.t.Helper()
	r.db.must(r.Ready(r.db.ctx))
	return r
}

// want checks a user's name; "" means that there is none.
func (r replica) want(id int64, name string) {
	r.db.t.Helper()
	wantValue(r.db, r.Cache, id, name)
}

func wantValue[K comparable](db *database, cache *cachefilter.Cache[K, string], key K, value string) {
	db.t.Helper()
	got, err := cache.GetOrLoad(db.ctx, key)
	if got != value || value == "" && !errors.Is(err, cachefilter.ErrNotFound) {
		db.t.Fatalf("%v is %q, %v; want %q; %+v", key, got, err, value, cache.Stats().Guard)
	}
}

// sync also checks that the filter is exact.
func (r replica) sync() {
	r.db.t.Helper()
	r.db.must(r.Sync(r.db.ctx))
	if s, rows := r.Stats().Guard, r.db.count("SELECT count(*) FROM "+r.table); s.Keys != rows {
		r.db.t.Fatalf("%d rows; %+v", rows, s)
	}
}

func (r replica) wantRescans(n uint64) {
	r.db.t.Helper()
	if s := r.Stats().Guard; s.Rebuilds != n {
		r.db.t.Fatalf("want %d rescans: %+v", n, s)
	}
}

// A proxy forwards connections on loopback, and can go silent without closing.
type proxy struct {
	addr   string
	silent atomic.Bool
}

func newProxy(t *testing.T, to string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{addr: listener.Addr().String()}
	var wg sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); wg.Wait() })
	wg.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", to)
			if err != nil {
				_ = client.Close()
				continue
			}
			wg.Go(func() { p.forward(client, server) })
			wg.Go(func() { p.forward(server, client) })
		}
	})
	return p
}

// forward never recovers once it has dropped a byte, like a dead route.
func (p *proxy) forward(to, from net.Conn) {
	defer to.Close() //nolint:errcheck // the peer may be gone
	for buf := make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		if p.silent.Load() {
			_, _ = io.Copy(io.Discard, from)
			return
		}
		if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
