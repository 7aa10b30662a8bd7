package redis

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/redisfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/redistest"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

var rounds = flag.Int("rounds", 1, "how many times to run, each on new servers")

const (
	patience = time.Minute
	maxLag   = 500 * time.Millisecond
	rows     = 200 // so that each rests for about maxLag between two writes
)

func TestNoRowIsDeniedAndNoValueIsTooOld(t *testing.T) {
	if testing.Short() {
		t.Skip("starts servers")
	}
	rng := testseed.Rand(t)
	for round := 0; round < *rounds && !t.Failed(); round++ {
		var running sync.WaitGroup // t.Parallel would allow only one for each core, and they mostly wait
		for i, story := range stories {
			rng := testseed.Fork(rng.Uint64(), i)
			running.Go(func() {
				t.Run(story.name, func(t *testing.T) { newWorld(t, story.standby, story.sentinel).run(rng, story.events) })
			})
		}
		running.Wait()
	}
}

// A world is the servers, two relays, and the caches of a service.
type world struct {
	t *testing.T
	addresses
	primary, standby   *pgtest.Cluster
	redis              *redistest.Server
	pool               *pgxpool.Pool
	relays             [2]*relay
	followers, members []*cache
	rows               [rows]row

	writing     sync.RWMutex // an event takes it to hold the writers up
	unreachable atomic.Bool  // Redis is, for every cache
	over        atomic.Bool
}

type cache struct {
	*cachefilter.Cache[int64, int]
	name          string
	isMember      bool
	synced        atomic.Pointer[time.Time] // when the last Sync began
	found, denied atomic.Int64
}

func newWorld(t *testing.T, standby, sentinel bool) *world {
	w := &world{t: t, redis: redistest.New(t), primary: pgtest.New(t)}
	for i := range w.rows {
		w.rows[i].id = int64(i)
	}
	w.File = filepath.Join(t.TempDir(), "address")
	if w.useRedis(w.redis); sentinel {
		w.startSentinel()
	}
	w.must(w.primary.Exec("CREATE TABLE items (id bigint PRIMARY KEY, version int); CREATE PUBLICATION keys FOR TABLE items"))
	if w.DSN = pgtest.DSN(w.primary.Addr, "postgres", "postgres"); standby {
		w.standby = pgtest.ForTest(t, w.primary.Standby)
		w.DSN = pgtest.FailoverDSN("postgres", "postgres", w.primary.Addr, w.standby.Addr)
	}
	var err error
	w.pool, err = pgxpool.New(context.Background(), w.DSN)
	w.must(err)
	t.Cleanup(w.pool.Close)

	for i := range 2 {
		w.followers = append(w.followers, w.newCache(fmt.Sprint("follower ", i), redisfeed.Follow))
		w.members = append(w.members, w.newCache(fmt.Sprint("member ", i), redisfeed.Broadcast))
	}
	w.startRelays()
	return w
}

func (w *world) startRelays() {
	w.relays = [2]*relay{w.startRelay(), w.startRelay()}
	w.awaitRelays(w.relays[:]...)
}

func (w *world) newCache(name string, newSource func(redisfeed.Config) (guard.Source[int64], error)) *cache {
	config := w.config(slog.New(slog.NewTextHandler(w.t.Output(), nil)).With("cache", name))
	w.t.Cleanup(func() { _ = config.Client.Close() })
	source, err := newSource(config)
	w.must(err)
	c := &cache{name: name}
	_, c.isMember = source.(guard.Group[int64])
	c.synced.Store(new(time.Time))
	c.Cache, err = cachefilter.New(cachefilter.Config[int64, int]{
		MaxCost: 10_000, TTL: time.Hour, NegativeTTL: time.Hour, MaxLag: maxLag, Metrics: true,
		Load: w.load, Source: source, Logger: config.Logger,
	})
	w.must(err)
	w.t.Cleanup(c.Close)
	return c
}

func (w *world) load(ctx context.Context, id int64) (version int, err error) {
	if err = w.pool.QueryRow(ctx, "SELECT version FROM items WHERE id = $1", id).Scan(&version); errors.Is(err, pgx.ErrNoRows) {
		err = cachefilter.ErrNotFound
	}
	return version, err
}

func (w *world) caches() []*cache { return append(w.followers[:2:2], w.members...) }

func (w *world) run(rng *rand.Rand, events []event) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer w.over.Store(true)
	repeat := func(step func(*rand.Rand)) {
		rng := testseed.Fork(rng.Uint64(), 0)
		workers.Go(func() {
			for ; !w.over.Load(); time.Sleep(time.Duration(rng.IntN(10_000)) * time.Microsecond) {
				step(rng)
			}
		})
	}
	for i, member := range w.members {
		repeat(func(rng *rand.Rand) { w.write(member, &w.rows[2*rng.IntN(rows/2)+i]) })
	}
	for _, c := range w.caches() {
		repeat(func(rng *rand.Rand) { w.read(c, &w.rows[rng.IntN(rows)]) })
	}

	w.settle()
	for _, i := range rng.Perm(len(events)) {
		e := events[i]
		w.t.Log(e.name)
		before := []uint64{w.followers[0].Stats().Guard.Rebuilds, w.followers[1].Stats().Guard.Rebuilds}
		e.happen(w)
		w.settle()
		for i, c := range w.followers {
			if s := c.Stats().Guard; (s.Rebuilds > before[i]) != e.startsOver {
				w.t.Errorf("after %s, %s has started over %d times", e.name, c.name, s.Rebuilds-before[i])
			}
		}
	}
	for _, c := range w.caches() {
		s := c.Stats()
		w.t.Logf("%s: %d rows found, %d not; %d hits; %+v", c.name, c.found.Load(), c.denied.Load(), s.Hits, s.Guard)
		if s.Hits == 0 || c.denied.Load() == 0 || !c.isMember && s.Guard.Saved == 0 || s.Guard.Wrong > 0 {
			w.t.Errorf("%s: want hits, absences, queries saved, and no wrong answer", c.name)
		}
	}
}

// write takes a row to its next version through a member, and reads it back from a follower.
func (w *world) write(member *cache, r *row) {
	w.writing.RLock()
	defer w.writing.RUnlock()
	version, sql := r.begin(), "INSERT INTO items VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET version = $2"
	if !exists(version) {
		sql = "DELETE FROM items WHERE id = $1 AND version < $2"
	}
	if err := member.Write(context.Background(), r.id, func(ctx context.Context) error {
		_, err := w.pool.Exec(ctx, sql, r.id, version)
		return err
	}); err != nil {
		w.failf("writing row %d: %v", r.id, err)
	}
	r.committed.add(version)
	w.read(w.followers[version%2], r)

	// Members owe a change once the server has its report, or if they cannot reach the server.
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	if w.unreachable.Load() || member.Sync(ctx) == nil {
		r.reported.add(version)
	}
}

// read judges one answer. A read may fail, but it may not lie.
func (w *world) read(c *cache, r *row) {
	began := time.Now()
	since, due := began.Add(-maxLag), &r.committed
	if synced := *c.synced.Load(); synced.After(since) {
		since = synced
	}
	if c.isMember {
		due = &r.reported
	}
	version, err := c.GetOrLoad(context.Background(), r.id)
	switch {
	case errors.Is(err, cachefilter.ErrNotFound):
		c.denied.Add(1)
		since = began
	case err != nil:
		return
	default:
		c.found.Add(1)
	}
	if err := r.check(version, due.before(since)); err != nil {
		w.failf("%s: %v; %+v", c.name, err, c.Stats().Guard)
	}
}

// sync waits until each cache has caught up, and from then on holds it to that.
func (w *world) sync() {
	for _, c := range w.caches() {
		began := time.Now()
		// A server in transition can look wrongly set up.
		w.await("the Sync of "+c.name, func(ctx context.Context) bool { return c.Sync(ctx) == nil })
		c.synced.Store(&began)
	}
}

// settle has each cache catch up and read every row, many at once so that they
// share barriers. That shows what an event left wrong, and fills the caches for the next.
func (w *world) settle() {
	w.sync()
	for _, c := range w.caches() {
		var readers sync.WaitGroup
		for i := range w.rows {
			readers.Go(func() { w.read(c, &w.rows[i]) })
		}
		readers.Wait()
	}
}

func (w *world) await(what string, done func(context.Context) bool) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for !done(ctx) {
		if time.Sleep(10 * time.Millisecond); ctx.Err() != nil {
			w.t.Fatalf("gave up on %s", what)
		}
	}
}

// must is for the test's own goroutine, and failf for any.
func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) failf(format string, args ...any) {
	if !w.over.Swap(true) {
		w.t.Errorf(format, args...)
	}
}
