package pgfeed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// deadline only keeps a broken test from hanging.
const deadline = 30 * time.Second

const usersTable = `
	CREATE TABLE users (id bigint PRIMARY KEY, name text NOT NULL);
	INSERT INTO users SELECT n, 'user ' || n FROM generate_series(1, 100) n;
	CREATE PUBLICATION keys FOR TABLE users;`

// A database belongs to one test.
type database struct {
	t       *testing.T
	ctx     context.Context
	cluster *pgtest.Cluster
	name    string
	pool    *pgxpool.Pool
}

var databases atomic.Int32

func newDatabase(t *testing.T, cluster *pgtest.Cluster, schema string) *database {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	db := &database{t: t, ctx: ctx, cluster: cluster, name: fmt.Sprint("db", databases.Add(1))}
	admin, err := pgx.Connect(ctx, pgtest.DSN(cluster.Addr, "postgres", "postgres"))
	db.must(err)
	_, err = admin.Exec(ctx, "CREATE DATABASE "+db.name)
	db.must(errors.Join(err, admin.Close(ctx)))
	db.pool, err = pgxpool.New(ctx, db.dsn()+"&pool_max_conns=8")
	db.must(err)
	t.Cleanup(db.pool.Close)
	db.exec(schema)
	return db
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

// A replica is one service's cache of the users table.
type replica struct {
	*cachefilter.Cache[int64, string]
	db *database
}

func (db *database) replica(dsn string, maxLag time.Duration) replica {
	db.t.Helper()
	source, err := pgfeed.New(pgfeed.Config[int64]{DSN: dsn, Publication: "keys", Table: "users", KeyColumn: "id"})
	db.must(err)
	cache, err := cachefilter.New(cachefilter.Config[int64, string]{
		MaxCost: 10_000, NegativeTTL: time.Hour, Source: source, MaxLag: maxLag,
		Load: func(ctx context.Context, id int64) (name string, err error) {
			err = db.pool.QueryRow(ctx, "SELECT name FROM users WHERE id = $1", id).Scan(&name)
			if errors.Is(err, pgx.ErrNoRows) {
				err = cachefilter.ErrNotFound
			}
			return name, err
		},
	})
	db.must(err)
	db.t.Cleanup(cache.Close)
	db.must(cache.Ready(db.ctx))
	return replica{cache, db}
}

// want checks a user's name; "" means that there is none.
func (r replica) want(id int64, name string) {
	r.db.t.Helper()
	got, err := r.GetOrLoad(r.db.ctx, id)
	if got != name || name == "" && !errors.Is(err, cachefilter.ErrNotFound) {
		r.db.t.Fatalf("user %d is %q, %v; want %q; %+v", id, got, err, name, r.Stats().Guard)
	}
}

// sync also checks that the filter is exact.
func (r replica) sync() {
	r.db.t.Helper()
	r.db.must(r.Sync(r.db.ctx))
	if s, rows := r.Stats().Guard, r.db.count("SELECT count(*) FROM users"); s.Keys != rows {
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
