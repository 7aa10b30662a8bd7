package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// missingIDs hands out odd ids, and never the same one twice.
type missingIDs struct{ runs atomic.Int64 }

// askFor has callers load missing ids for some time, and returns how many they did.
func (m *missingIDs) askFor(d time.Duration, callers int, load func(context.Context, int64) (int64, error)) (lookups float64) {
	var over atomic.Bool
	var total atomic.Int64
	time.AfterFunc(d, func() { over.Store(true) })
	inParallel(callers, callers, func(int, int) {
		ctx, first, n := context.Background(), m.runs.Add(1)<<32+1, int64(0)
		for ; n == 0 || !over.Load(); n++ {
			if _, err := load(ctx, first+2*n); !errors.Is(err, cachefilter.ErrNotFound) {
				panic(fmt.Sprint("a missing id was found, or its load failed: ", err))
			}
		}
		total.Add(n)
	})
	return float64(total.Load())
}

// guardExact measures the default answer beside a plain query for each key.
func (s *suite) guardExact() (string, error) {
	return withDatabase(func(db database) string {
		db.createTable(0, s.scaled(1_000_000))
		conn := db.connect()
		defer conn.Close()
		c := db.cache(conn, 0, cachefilter.Config[int64, int64]{})
		defer c.Close()

		t := newTable("server", "callers", "plain queries a second", "lookups a second", "ratio", "statements a lookup", "statements a second", "log writes a second")
		for _, commit := range []string{"on", "off"} {
			db.exec("ALTER SYSTEM SET synchronous_commit = " + commit)
			db.exec("SELECT pg_reload_conf()")
			for _, server := range []struct {
				name    string
				writers int
			}{{"idle", 0}, {"busy", 2}} {
				if name := server.name + ", `synchronous_commit` " + commit; s.rows.matches(name) {
					stop := db.keepWriting(server.writers, func(db database, n int) {
						db.exec("UPDATE t0 SET updated = updated + 1 WHERE id = $1", 2+2*n)
					})
					s.exactRows(t, name, db, c)
					stop()
				}
			}
		}
		return t.String()
	}, "fsync=on")
}

var exactIDs missingIDs

func (s *suite) exactRows(t *table, name string, db database, c *rowCache) {
	turn, rounds := s.lasting(200*time.Millisecond), s.roundsOr(20)
	for _, callers := range []int{1, 16, 256} {
		var queries, queryTime, lookups, statements, logWrites, seconds float64
		for range rounds {
			queryTime += timed(1e9, func() { queries += exactIDs.askFor(turn, callers, db.loader(0)) })
			spent := db.costOf(func() { lookups += exactIDs.askFor(turn, callers, c.GetOrLoad) })
			statements, logWrites, seconds = statements+spent.loads+spent.feedStatements, logWrites+spent.logWrites, seconds+spent.seconds
		}
		t.row(name, fmt.Sprint(callers), number(queries/queryTime), number(lookups/seconds), number(lookups/seconds/(queries/queryTime)),
			fmt.Sprintf("%.3f", statements/lookups), number(statements/seconds), fmt.Sprintf("%.0f", logWrites/seconds))
	}
}

// guard measures both kinds of answer beside a cache that has no guard.
func (s *suite) guard() (string, error) {
	return withDatabase(func(db database) string {
		const callers = 64
		rows := s.scaled(1_000_000)
		db.createTable(0, rows)
		conn := db.connect()
		defer conn.Close()
		exact := db.cache(conn, 0, cachefilter.Config[int64, int64]{})
		defer exact.Close()
		eventual := db.cache(conn, 0, cachefilter.Config[int64, int64]{EventualAbsent: true})
		defer eventual.Close()

		var ids missingIDs
		var c columns
		for _, load := range []func(context.Context, int64) (int64, error){exact.GetOrLoad, eventual.GetOrLoad, otterWithAbsences(db)} {
			var lookups float64
			spent := db.costOf(func() { lookups = ids.askFor(s.lasting(2*time.Second), callers, load) })
			c.add("lookups a second", lookups/spent.seconds)
			c.add("statements for 1,000 lookups", 1000*(spent.loads+spent.feedStatements)/lookups)
		}
		return c.table(fmt.Sprint(short(rows), " rows, ", callers, " callers"), ours, "with `EventualAbsent`", "otter")
	})
}

// otterWithAbsences caches a missing row as -1, since otter has no negative caching.
func otterWithAbsences(db database) func(context.Context, int64) (int64, error) {
	cache, load := otter.Must(&otter.Options[int64, int64]{MaximumSize: guardEntries}), db.loader(0)
	loader := otter.LoaderFunc[int64, int64](func(ctx context.Context, id int64) (int64, error) {
		value, err := load(ctx, id)
		if errors.Is(err, cachefilter.ErrNotFound) {
			return -1, nil
		}
		return value, err
	})
	return func(ctx context.Context, id int64) (int64, error) {
		value, err := cache.Get(ctx, id, loader)
		if value == -1 {
			err = cachefilter.ErrNotFound
		}
		return value, err
	}
}
