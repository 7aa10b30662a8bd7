package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// feedBulk measures what a large insert into another table does to a feed.
func (s *suite) feedBulk() (string, error) {
	return withDatabase(func(db database) string {
		ctx, rows := context.Background(), s.scaled(8_000_000)
		db.createTable(0, 1000)
		db.exec("CREATE TABLE unpublished (id bigint); CREATE TABLE published (id bigint); ALTER PUBLICATION keys ADD TABLE published")
		conn := db.connect()
		defer conn.Close()
		c := db.cache(conn, 0, cachefilter.Config[int64, int64]{})
		defer c.Close()

		t := newTable(short(rows)+" rows into a table that is", "insert, s", "longest `Sync` meanwhile, s", "`Sync` after the commit, s", "spilled, MB", "rescans")
		var spilledBefore float64
		sync := func() float64 { return timed(1e9, func() { check(c.Sync(ctx)) }) }
		for _, table := range []string{"unpublished", "published"} {
			if !s.rows.matches(table) {
				continue
			}
			inserting, committed := context.WithCancel(ctx)
			longest := make(chan float64)
			go func() {
				var seconds float64
				for ; inserting.Err() == nil; time.Sleep(50 * time.Millisecond) {
					db.exec("UPDATE t0 SET updated = 1 WHERE id = 2")
					seconds = max(seconds, sync())
				}
				longest <- seconds
			}()
			insert := timed(1e9, func() { db.exec(fmt.Sprintf("INSERT INTO %s SELECT generate_series(1, %d)", table, rows)) })
			committed()
			after := sync()
			var spilled float64
			check(db.QueryRow(ctx, "SELECT coalesce(sum(spill_bytes), 0) FROM pg_stat_replication_slots").Scan(&spilled))
			t.numbers(table, insert, <-longest, after, (spilled-spilledBefore)/1e6, float64(c.Stats().Guard.Rebuilds))
			spilledBefore = spilled
		}
		return t.String()
	}, "max_wal_size=8GB", "autovacuum=off")
}
