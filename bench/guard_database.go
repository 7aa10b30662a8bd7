package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

const guardEntries = 100_000

// A database is a pool for tables named t0, t1 and so on. Their ids are even,
// and a row's value is the time when it was last updated.
type database struct {
	*pgxpool.Pool
	dsn string
}

// The counts of statements tell their senders apart by these comments.
const (
	byLoader = "/* loader */ "
	byOthers = "/* others */ "
)

type rowCache = cachefilter.Cache[int64, int64]

// withDatabase runs measure on a new server, or skips the section.
func withDatabase(measure func(database) string, settings ...string) (text string, err error) {
	cluster, err := pgtest.Start(append(settings, "shared_preload_libraries='pg_stat_statements'")...)
	if errors.Is(err, pgtest.ErrNotInstalled) {
		return "", fmt.Errorf("%w: %w", errSkipped, err)
	}
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	db := openDatabase(pgtest.DSN(cluster.Addr, "postgres", "postgres"))
	defer db.Close()
	db.exec("CREATE EXTENSION pg_stat_statements; CREATE PUBLICATION keys")
	return measure(db), nil
}

func openDatabase(dsn string) database {
	return database{must(pgxpool.New(context.Background(), dsn)), dsn}
}

func (db database) exec(sql string, args ...any) {
	must(db.Exec(context.Background(), byOthers+sql, args...))
}

func (db database) createTable(table, rows int) {
	db.exec(fmt.Sprintf(`
		CREATE TABLE t%[1]d AS SELECT 2 * generate_series(1, %[2]d)::bigint AS id, 0::bigint AS updated;
		ALTER TABLE t%[1]d ADD PRIMARY KEY (id);
		ALTER PUBLICATION keys ADD TABLE t%[1]d`, table, rows))
	db.exec(fmt.Sprint("VACUUM ANALYZE t", table))
}

func (db database) loader(table int) func(context.Context, int64) (int64, error) {
	sql := fmt.Sprintf(byLoader+"SELECT updated FROM t%d WHERE id = $1", table)
	return func(ctx context.Context, id int64) (updated int64, err error) {
		if err = db.QueryRow(ctx, sql, id).Scan(&updated); errors.Is(err, pgx.ErrNoRows) {
			err = cachefilter.ErrNotFound
		}
		return updated, err
	}
}

func (db database) connect() *pgfeed.Conn {
	return must(pgfeed.Connect(pgfeed.Database{Pool: db.Pool, Publication: "keys"}))
}

// cache returns a cache of a table that is ready.
func (db database) cache(conn *pgfeed.Conn, table int, config cachefilter.Config[int64, int64]) *rowCache {
	config.MaxCost, config.NegativeTTL, config.Load = guardEntries, time.Minute, db.loader(table)
	config.Source = must(pgfeed.New(pgfeed.Config[int64]{Conn: conn, Table: fmt.Sprint("t", table), KeyColumn: "id"}))
	c := must(cachefilter.New(config))
	check(c.Ready(context.Background()))
	return c
}

// A cost is what the server counted.
type cost struct{ loads, feedStatements, logWrites, seconds float64 }

func (db database) costOf(work func()) (c cost) {
	db.exec("SELECT pg_stat_statements_reset()")
	c.seconds = timed(1e9, work)
	check(db.QueryRow(context.Background(), byOthers+`
		SELECT coalesce(sum(calls) FILTER (WHERE loader), 0), coalesce(sum(calls) FILTER (WHERE NOT loader), 0), coalesce(sum(wal_records) FILTER (WHERE NOT loader), 0)
		FROM pg_stat_statements, starts_with(query, $1) AS loader WHERE NOT starts_with(query, $2)`,
		byLoader, byOthers).Scan(&c.loads, &c.feedStatements, &c.logWrites))
	return c
}

// keepWriting has each of some connections call write every millisecond, or as
// often as it can. stop returns how many calls they made a second.
func (db database) keepWriting(connections int, write func(db database, n int)) (stop func() float64) {
	ctx, cancel := context.WithCancel(context.Background())
	own, began, calls := openDatabase(db.dsn), time.Now(), make([]int, connections)
	var writers sync.WaitGroup
	for i := range calls {
		writers.Go(func() {
			for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
				write(own, calls[i]*connections+i)
				calls[i]++
			}
		})
	}
	return func() (perSecond float64) {
		cancel()
		writers.Wait()
		own.Close()
		for _, n := range calls {
			perSecond += float64(n) / time.Since(began).Seconds()
		}
		return perSecond
	}
}

// lasting scales a time as scaled does a size.
func (s *suite) lasting(d time.Duration) time.Duration {
	return max(d/time.Duration(max(s.shrink, 1)), 10*time.Millisecond)
}
