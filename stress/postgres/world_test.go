package postgres

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

var rounds = flag.Int("rounds", 1, "how many times to run, each on new servers")

const (
	patience        = 30 * time.Second
	writers         = 3
	readersPerCache = 3
	database        = "shop"
)

// The database is LATIN1 and its clients speak UTF-8, so the keys need converting.
const schema = `
	CREATE SCHEMA app;
	CREATE SCHEMA attic;
	CREATE SEQUENCE ids;
	CREATE TYPE label AS ENUM ('0');
	CREATE TABLE app.items (
		key text PRIMARY KEY DEFAULT 'José ' || nextval('ids'),
		version int NOT NULL DEFAULT 1,
		label label DEFAULT enum_first(NULL::label),
		side int DEFAULT 0, other_side int DEFAULT 1,
		edition int DEFAULT 0)`

func keyOf(id int64) string { return fmt.Sprint("José ", id) }

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNoRowIsDeniedAndNoValueIsTooOld(t *testing.T) {
	if testing.Short() {
		t.Skip("starts two servers")
	}
	seed := testseed.Seed(t)
	for round := range *rounds {
		if !t.Run(fmt.Sprint("round ", round), func(t *testing.T) { newWorld(t).run(testseed.Fork(seed, round)) }) {
			break
		}
	}
}

// A world is two servers, the replicas of a service, and other programs that write.
type world struct {
	t                *testing.T
	primary, standby *pgtest.Cluster
	bySchema         bool   // how the table is published
	dsn              string // of whichever server takes writes
	pools            []*pgxpool.Pool
	writersPool      *pgxpool.Pool
	replicas         []*replica
	oracle           oracle

	writing sync.RWMutex // an event takes it to hold the writers up
	idle    chan row     // the rows that exist and that no writer is changing
	lastID  atomic.Int64
	event   atomic.Pointer[string]
	over    atomic.Bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, primary: pgtest.New(t), idle: make(chan row, 2*maxRows)}
	w.oracle.label, w.oracle.side, w.oracle.edition = newRegister(), newRegister(), newRegister()
	w.event.Store(new("the start"))

	w.must(w.primary.Exec("CREATE DATABASE " + database + " ENCODING 'LATIN1' TEMPLATE template0"))
	w.exec(schema)
	if w.bySchema = query[int](w, w.primary, "SELECT current_setting('server_version_num')::int")[0] >= 15_00_00; w.bySchema {
		w.exec("CREATE PUBLICATION keys FOR TABLES IN SCHEMA app")
	} else {
		w.exec("CREATE PUBLICATION keys FOR TABLE app.items")
	}
	w.standby = pgtest.ForTest(t, w.primary.Standby)
	w.dsn = pgtest.FailoverDSN("postgres", database, w.primary.Addr, w.standby.Addr)

	w.writersPool = w.newPool()
	w.replicas = []*replica{
		w.newReplica("exact", cachefilter.Config[string, item]{NegativeTTL: time.Hour}),
		w.newReplica("audited", cachefilter.Config[string, item]{Audit: 0.02, MaxBatch: 8}),
		w.newReplica("eventual", cachefilter.Config[string, item]{NegativeTTL: time.Hour, EventualAbsent: true}),
	}
	return w
}

func (w *world) run(rng *rand.Rand) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer w.over.Store(true)
	repeat := func(step func(*rand.Rand)) {
		rng := testseed.Fork(rng.Uint64(), 0)
		workers.Go(func() {
			for !w.over.Load() {
				step(rng)
				time.Sleep(time.Duration(rng.IntN(4000)) * time.Microsecond)
			}
		})
	}
	for range writers {
		repeat(w.write)
	}
	for _, r := range w.replicas {
		for range readersPerCache {
			repeat(r.readSome)
		}
	}

	w.settle()
	for _, i := range rng.Perm(len(events)) {
		if w.t.Failed() {
			return
		}
		w.t.Log(events[i].name)
		w.event.Store(&events[i].name)
		events[i].happen(w)
		w.settle()
	}
	w.checkCoverage()
}

// readSome asks for rows that exist, that are deleted, and that are about to be made.
func (r *replica) readSome(rng *rand.Rand) {
	keys := make([]string, 1+rng.IntN(2)*rng.IntN(8))
	for i := range keys {
		spread := [...]int64{4, 2 * maxRows, 1 << 20}[rng.IntN(3)]
		keys[i] = keyOf(r.lastID.Load() + 3 - rng.Int64N(spread))
	}
	r.read(false, keys...)
}

// settle has each replica catch up and read every row. That shows at once what
// an event left wrong, and fills the caches for the next.
func (w *world) settle() {
	for _, r := range w.replicas {
		r.sync()
	}
	time.Sleep(100 * time.Millisecond) // of work beside guards that are trusted
	var keys []string
	for key := range w.oracle.rows.Range {
		keys = append(keys, key.(string))
	}
	for _, r := range w.replicas {
		r.read(false, keys...)
	}
}

// checkCoverage fails a round that passed only because nothing was put to the test.
func (w *world) checkCoverage() {
	for _, r := range w.replicas {
		s := r.cache.Stats()
		w.t.Logf("%s: %d rows found, %d not; %d loads; %+v", r.name, r.found.Load(), r.denied.Load(), s.Loads, s.Guard)
		if r.found.Load() == 0 || s.Guard.Saved == 0 || s.Guard.Rebuilds == 0 || s.Guard.Wrong > 0 {
			w.t.Errorf("replica %s: want rows found, queries saved, rescans, and no wrong answer", r.name)
		}
	}
}

func (w *world) newPool() *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), w.dsn+"&client_encoding=UTF8")
	w.must(err)
	w.t.Cleanup(pool.Close)
	w.pools = append(w.pools, pool)
	return pool
}

// exec runs SQL on the primary, as one transaction.
func (w *world) exec(sql string) {
	w.t.Helper()
	w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

func query[T any](w *world, server *pgtest.Cluster, sql string) (column []T) {
	w.t.Helper()
	w.connect(server, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql)
		column, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	return column
}

// connect uses a new connection, which no earlier event can have killed.
func (w *world) connect(server *pgtest.Cluster, use func(context.Context, *pgx.Conn) error) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, pgtest.DSN(server.Addr, "postgres", database)+"&client_encoding=UTF8&default_query_exec_mode=exec")
	w.must(err)
	defer conn.Close(ctx) //nolint:errcheck // its work is done
	w.must(use(ctx, conn))
}

// must is for the test's own goroutine, and failf for any.
func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("after %s: %v", *w.event.Load(), err)
	}
}

func (w *world) failf(format string, args ...any) {
	if !w.over.Swap(true) {
		w.t.Errorf("after %s: %s", *w.event.Load(), fmt.Sprintf(format, args...))
	}
}
