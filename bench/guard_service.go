package main

import (
	"context"
	"fmt"
	"time"
)

// guardScan measures a new process's first scan.
func (s *suite) guardScan() (string, error) {
	return withDatabase(func(db database) string {
		// A scan reads no index, and building one would take most of this section's time.
		db.exec("CREATE TABLE t0 (id bigint); ALTER TABLE t0 REPLICA IDENTITY FULL; ALTER PUBLICATION keys ADD TABLE t0")
		t := newTable("source", "keys", "time to Ready, s", "peak memory, MB", "filter, MB", "filter bytes a key")
		had := 0
		for _, rows := range s.sizesOr(10_000_000, 50_000_000) {
			db.exec(fmt.Sprintf("COPY t0 FROM PROGRAM 'seq %d %d'", had+1, rows))
			db.exec("VACUUM ANALYZE t0")
			had = rows
			for i, config := range []replicaConfig{{DSN: db.dsn, Tables: 1}, {Keys: rows}} {
				r, ready := startReplica(config)
				r.stop()
				t.row([]string{"`pgfeed`", "`SoleWriter`, from memory"}[i], short(rows),
					number(ready.ReadySeconds), number(ready.PeakBytes/1e6), number(ready.FilterBytes/1e6), number(ready.FilterBytes/float64(rows)))
			}
		}
		return t.String()
	}, "max_wal_size=8GB", "autovacuum=off")
}

// guardService measures what the replicas of a service ask of their server.
func (s *suite) guardService() (string, error) {
	return withDatabase(func(db database) string {
		const tables = 6
		for table := range tables {
			db.createTable(table, s.scaled(100_000))
		}
		t := newTable("3 processes", "commits a second", "slots", "time trusted", "statements a second", "log writes a second", "visibility, ms: median / p99")
		t.row("1 table, idle", s.measureService(db, 1, 0, 4*time.Second)...)
		t.row("6 tables, idle", s.measureService(db, tables, 0, 4*time.Second)...)
		t.row("6 tables, written to", s.measureService(db, tables, 1, time.Minute)...)
		return t.String()
	}, "fsync=on")
}

func (s *suite) measureService(db database, tables, writers int, d time.Duration) (cells []string) {
	hot := s.scaled(500)
	replicas := each(span(1, 3), func(int) replica {
		r, _ := startReplica(replicaConfig{DSN: db.dsn, Tables: tables, HotRows: hot})
		return r
	})
	var commits, slots float64
	spent := db.costOf(func() {
		// A commit in three each updates a cached row, inserts a row, and deletes it.
		stop := db.keepWriting(writers, func(db database, n int) {
			table, row := n/3%tables, n/3/tables
			switch n % 3 {
			case 0:
				db.exec(fmt.Sprintf("UPDATE t%d SET updated = $1 WHERE id = $2", table), time.Now().UnixNano(), 2+2*(row%hot))
			case 1:
				db.exec(fmt.Sprintf("INSERT INTO t%d VALUES ($1, 0)", table), -2*row)
			default:
				db.exec(fmt.Sprintf("DELETE FROM t%d WHERE id = $1", table), -2*row)
			}
		})
		time.Sleep(s.lasting(d))
		commits = stop()
	})
	check(db.QueryRow(context.Background(), "SELECT count(*) FROM pg_replication_slots").Scan(&slots))

	var all replicaReport
	for _, r := range replicas {
		report := r.stop()
		all.Looks, all.Trusted, all.Delays = all.Looks+report.Looks, all.Trusted+report.Trusted, append(all.Delays, report.Delays...)
	}
	if len(all.Delays) == 0 {
		all.Delays = []float64{none}
	}
	return []string{
		fmt.Sprintf("%.0f", commits), fmt.Sprint(slots), fmt.Sprintf("%.3f%%", 100*all.Trusted/all.Looks),
		number(spent.feedStatements / spent.seconds), number(spent.logWrites / spent.seconds),
		number(quantile(all.Delays, 0.5)) + " / " + number(quantile(all.Delays, 0.99)),
	}
}
