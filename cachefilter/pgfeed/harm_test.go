package pgfeed_test

import (
	"context"
	"iter"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

// These tests check that a feed does its server no harm.

// A process that stops, as under a debugger, reads nothing more from its scans.
func pausedScans(t *testing.T) {
	skipIfShort(t)
	sockets, err := os.MkdirTemp("", "sockets")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(sockets) //nolint:errcheck // it is temporary
	db := newDatabase(t, startWithSockets(t, sockets), usersTable+`
		CREATE TABLE wide (id text); ALTER TABLE wide REPLICA IDENTITY FULL; ALTER PUBLICATION keys ADD TABLE wide;
		INSERT INTO wide SELECT repeat('0', 1 << 20) || n FROM generate_series(1, 48) n`) // more than a socket holds
	_, port, _ := strings.Cut(db.cluster.Addr, ":")
	overTCP, local := db.connect(nil, db.dsn()), db.connect(nil, db.dsn()+"&host="+sockets+"&port="+port)

	db.open(pgfeed.Config[int64]{Conn: overTCP, Table: "users"}) // it stops before its scan
	begin := func(conn *pgfeed.Conn, table string) (rest func() (keys int, err error)) {
		next, stop := iter.Pull2(db.open(pgfeed.Config[int64]{Conn: conn, Table: table, ParseKey: func(string) (int64, error) { return 1, nil }}).Keys(db.ctx))
		t.Cleanup(stop)
		_, err, _ := next()
		db.must(err)
		return func() (keys int, err error) {
			for more := true; more && err == nil; keys++ {
				_, err, more = next()
			}
			return keys, err
		}
	}
	small, large, largeAndLocal := begin(overTCP, "users"), begin(overTCP, "wide"), begin(local, "wide")

	db.exec("ALTER TABLE users ADD n int; ALTER TABLE wide ADD n int")
	db.eventually("no snapshot is held", func() bool {
		time.Sleep(50 * time.Millisecond)
		return db.count("SELECT count(backend_xmin) FROM pg_stat_activity WHERE application_name = 'cuckoocache' AND backend_type = 'client backend'") == 0
	})
	if keys, err := small(); keys != 100 || err != nil {
		t.Errorf("the small scan gave %d keys, %v", keys, err)
	}
	if keys, err := largeAndLocal(); keys != 48 || err != nil {
		t.Errorf("the local scan gave %d keys, %v", keys, err)
	}
	if keys, err := large(); err == nil {
		t.Errorf("the scan that was cut short gave %d keys and no error", keys)
	}
}

func startWithSockets(t *testing.T, dir string) *pgtest.Cluster {
	t.Helper()
	if err := os.Chmod(dir, 0o777); err != nil { // the server may run as another user
		t.Fatal(err)
	}
	return pgtest.New(t, "unix_socket_directories='"+dir+"'")
}

func idleConnIsNoStandby(t *testing.T) {
	skipIfShort(t)
	db := newDatabase(t, pgtest.New(t), usersTable)
	db.sharing(db.connect(db.pool, ""), "users").Close()

	// Its slot still moves on.
	db.exec("INSERT INTO users VALUES (500, 'new')")
	end := db.count("SELECT (pg_current_wal_flush_lsn() - '0/0')::int8")
	db.eventually("the slot lets go of the log", func() bool {
		return db.count("SELECT (confirmed_flush_lsn - '0/0')::int8 FROM pg_replication_slots") >= end
	})

	db.must(db.cluster.Set("synchronous_standby_names", "*"))
	db.eventually("the server has the setting", func() bool { return db.count("SELECT length(current_setting('synchronous_standby_names'))") > 0 })
	time.Sleep(shortLag) // the checkpointer, too, has to take it up
	ctx, cancel := context.WithTimeout(db.ctx, 2*time.Second)
	defer cancel()
	if _, err := db.pool.Exec(ctx, "INSERT INTO users VALUES (501, 'unsafe')"); err == nil {
		t.Error("a commit was confirmed, and there is no standby")
	}
}

func dropDatabase(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	conn := db.connect(db.pool, "")
	db.sharing(conn, "users").Close()
	drop := "DROP DATABASE " + db.name + " WITH (FORCE)"
	if err := cluster.Exec(drop); err == nil || !strings.Contains(err.Error(), "replication slot") {
		t.Fatalf("with an open Conn: %v", err)
	}
	conn.Close()
	db.must(cluster.Exec(drop))
}
