package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/maypok86/otter/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

const (
	guardClients = 4
	guardEntries = 100_000
)

// users is a table whose ids are the even numbers.
type users struct {
	pool    *pgxpool.Pool
	dsn     string
	queries atomic.Int64
}

func (u *users) load(ctx context.Context, id int64) (name string, err error) {
	u.queries.Add(1)
	err = u.pool.QueryRow(ctx, "SELECT name FROM users WHERE id = $1", id).Scan(&name)
	if errors.Is(err, pgx.ErrNoRows) {
		err = cachefilter.ErrNotFound
	}
	return name, err
}

func (u *users) replica(ctx context.Context) *cachefilter.Cache[int64, string] {
	source := must(pgfeed.New(pgfeed.Config[int64]{DSN: u.dsn, Publication: "keys", Table: "users", KeyColumn: "id"}))
	c := must(cachefilter.New(cachefilter.Config[int64, string]{MaxCost: guardEntries, Load: u.load, NegativeTTL: time.Minute, Source: source}))
	check(c.Ready(ctx))
	return c
}

// scrape asks once for each of n ids that do not exist.
func (u *users) scrape(n int, isMissing func(id int64) bool) (perSecond float64, queries int64) {
	u.queries.Store(0)
	ns := timed(n, func() {
		inParallel(guardClients, n, func(from, to int) {
			for i := from; i < to; i++ {
				if !isMissing(2*int64(i) + 1) {
					panic("a missing id was found, or its load failed")
				}
			}
		})
	})
	return 1e9 / ns, u.queries.Load()
}

func (s *suite) guard() (text string, err error) {
	cluster, err := pgtest.Start()
	if errors.Is(err, pgtest.ErrNotInstalled) {
		return "", fmt.Errorf("%w: %w", errSkipped, err)
	}
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	ctx, n := context.Background(), s.scaled(1_000_000)
	u := &users{dsn: pgtest.DSN(cluster.Addr, "postgres", "postgres")}
	u.pool = must(pgxpool.New(ctx, u.dsn))
	defer u.pool.Close()
	must(u.pool.Exec(ctx, fmt.Sprintf(`
		CREATE TABLE users (id bigint PRIMARY KEY, name text);
		INSERT INTO users SELECT 2 * n, 'user ' || n FROM generate_series(1, %d) n;
		CREATE PUBLICATION keys FOR TABLE users`, n)))
	must(u.pool.Exec(ctx, "VACUUM ANALYZE users"))

	var c *cachefilter.Cache[int64, string]
	ready := timed(1e6, func() { c = u.replica(ctx) })
	defer c.Close()
	ourRate, ourQueries := u.scrape(n, func(id int64) bool {
		_, err := c.GetOrLoad(ctx, id)
		return errors.Is(err, cachefilter.ErrNotFound)
	})

	// otter has no negative caching, so a missing row is cached as "".
	rival := otter.Must(&otter.Options[int64, string]{MaximumSize: guardEntries})
	loader := otter.LoaderFunc[int64, string](func(ctx context.Context, id int64) (string, error) {
		name, err := u.load(ctx, id)
		if errors.Is(err, cachefilter.ErrNotFound) {
			err = nil
		}
		return name, err
	})
	theirRate, theirQueries := u.scrape(n, func(id int64) bool { return must(rival.Get(ctx, id, loader)) == "" })

	delays := u.visibilityDelays(ctx, c, s.scaled(2000))
	t, no := newTable(short(n)+" rows, "+short(n)+" missing ids", ours, "otter"), number(none)
	t.row("queries that reach the database", fmt.Sprintf("%d (%s)", ourQueries, percent(float64(ourQueries)/float64(n))), fmt.Sprint(theirQueries))
	t.numbers("lookups a second", ourRate, theirRate)
	t.row("time to Ready, ms", number(ready), no)
	t.row("filter bytes a key", number(float64(c.Stats().Guard.Bytes)/float64(n)), no)
	t.row("commit to visibility, µs: median / p99", number(quantile(delays, 0.5))+" / "+number(quantile(delays, 0.99)), no)
	t.row("Sync, µs", number(race(101, 1000, func() { check(c.Sync(ctx)) })[0]), no)
	return t.String(), nil
}

// visibilityDelays inserts rows from outside, and returns the µs from the return
// of each commit until the replica has loaded the row.
func (u *users) visibilityDelays(ctx context.Context, c *cachefilter.Cache[int64, string], n int) []float64 {
	return each(span(1, n), func(i int) float64 {
		must(u.pool.Exec(ctx, "INSERT INTO users VALUES ($1, 'new')", -i))
		return timed(1000, func() {
			for _, err := c.GetOrLoad(ctx, int64(-i)); err != nil; _, err = c.GetOrLoad(ctx, int64(-i)) {
				runtime.Gosched()
			}
		})
	})
}
