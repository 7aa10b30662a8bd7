// Package pgtest runs throwaway PostgreSQL servers on loopback, for tests and
// benchmarks: a primary, its standbys, and PgBouncer.
//
// It uses the initdb on PATH, or else Debian's newest.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNotInstalled says how to get a missing program.
var ErrNotInstalled = errors.New("not found: put it on PATH (on Debian: apt-get install postgresql pgbouncer)")

// Password is that of every role that a test connects as.
const Password = "s3cret-for-tests"

// A Cluster is a server with its own files.
type Cluster struct {
	Addr string

	home     home
	bin      string
	settings []string
	running  bool
	unwatch  func()
}

// Start makes and starts a cluster, with wal_level=logical and fsync=off unless
// the settings say otherwise. Its superuser is postgres.
func Start(settings ...string) (*Cluster, error) {
	initdb, err := find("initdb", "/usr/lib/postgresql/*/bin")
	if err == nil {
		initdb, err = filepath.EvalSymlinks(initdb) // the other programs are beside the real one
	}
	if err != nil {
		return nil, err
	}
	return start(filepath.Dir(initdb), settings, func(c *Cluster) error {
		if err := c.home.write("password", Password); err != nil {
			return err
		}
		return c.run("initdb", "--username=postgres", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--locale=C", "--no-sync")
	})
}

// Standby starts a copy of c that follows it, under the name "standby".
func (c *Cluster) Standby() (*Cluster, error) { return c.standby("standby") }

// DelayedStandby starts a copy of c that shows each commit no sooner than delay
// after it was made, under the name "delayed". To change the delay, Set its
// recovery_min_apply_delay.
func (c *Cluster) DelayedStandby(delay time.Duration) (*Cluster, error) {
	return c.standby("delayed", fmt.Sprintf("recovery_min_apply_delay=%d", delay.Milliseconds()))
}

func (c *Cluster) standby(name string, settings ...string) (*Cluster, error) {
	return start(c.bin, slices.Concat(c.settings, settings), func(standby *Cluster) error {
		return standby.run("pg_basebackup", "--dbname="+DSN(c.Addr, "postgres", "postgres")+"&application_name="+name,
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	})
}

func start(bin string, settings []string, populate func(*Cluster) error) (_ *Cluster, err error) {
	c := &Cluster{bin: bin, settings: settings}
	if c.home, err = newHome(); err != nil {
		return nil, err
	}
	if c.unwatch, err = c.home.stopOnExit(filepath.Join(bin, "pg_ctl")); err != nil {
		return nil, errors.Join(err, c.home.remove())
	}
	if err = populate(c); err == nil {
		err = c.configure()
	}
	if err == nil {
		err = c.Restart()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) configure() error {
	port, err := freePort()
	if err != nil {
		return err
	}
	c.Addr = loopback + ":" + port
	return c.home.write("data/postgresql.conf", slices.Concat([]string{
		"listen_addresses='" + loopback + "'", "port=" + port, "unix_socket_directories=''",
		"wal_level=logical", "fsync=off", "max_replication_slots=50", "max_wal_senders=50",
	}, c.settings)...)
}

func (c *Cluster) run(program string, args ...string) error {
	out, err := c.home.command(filepath.Join(c.bin, program), append([]string{"--pgdata=data"}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, c.home.log())
	}
	return nil
}

// Exec runs SQL as the superuser, in the database postgres.
func (c *Cluster) Exec(sql string) error { return c.exec("postgres", sql) }

func (c *Cluster) exec(database, sql string) error {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, DSN(c.Addr, "postgres", database))
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, sql).Close(), conn.Close(ctx))
}

// Set changes a setting for all sessions, which take it up a moment later.
func (c *Cluster) Set(name, value string) error {
	if err := c.Exec(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value)); err != nil {
		return err
	}
	return c.run("pg_ctl", "reload")
}

// Fence makes a primary read-only and leaves it running, as some switchovers do.
func (c *Cluster) Fence() error { return c.Set("default_transaction_read_only", "on") }

// Promote makes a standby a primary. It keeps the log that it has received, so
// to lose nothing, Stop the old primary first or wait for the standby to catch up.
func (c *Cluster) Promote() error { return c.run("pg_ctl", "promote", "--wait") }

// Stop ends every connection and shuts the server down cleanly.
func (c *Cluster) Stop() error { return c.stop("fast") }

func (c *Cluster) stop(mode string) error {
	if !c.running {
		return nil
	}
	c.running = false
	return c.run("pg_ctl", "stop", "--wait", "--mode="+mode)
}

// Restart stops the server, if it is running, and starts it again.
func (c *Cluster) Restart() error {
	if err := c.Stop(); err != nil {
		return err
	}
	err := c.run("pg_ctl", "start", "--wait", "--log=log")
	c.running = err == nil
	return err
}

// NearWraparound restarts a new cluster with only so many transaction ids left
// before their 32 bits wrap around.
func (c *Cluster) NearWraparound(left uint16) error {
	const lastStatusFile, size = "data/pg_xact/0FFF", 256 << 10
	next := fmt.Sprint(-uint32(left))
	return errors.Join(
		c.Stop(),
		c.freeze(),
		c.run("pg_resetwal", "--next-transaction-id="+next, "--oldest-transaction-id="+next),
		c.home.write(lastStatusFile, strings.Repeat("\x00", size)),
		// Each database still records an oldest id from before the jump. Once the
		// ids have wrapped and passed it, a vacuum would remove the status file.
		c.freeze(),
		c.Restart())
}

// freeze vacuums each database of a stopped cluster. Only single-user mode can
// enter template0.
func (c *Cluster) freeze() error {
	for _, database := range []string{"template0", "template1", "postgres"} {
		cmd := c.home.command(filepath.Join(c.bin, "postgres"), "--single", "-D", "data", "-c", "exit_on_error=on", database)
		cmd.Stdin = strings.NewReader("VACUUM FREEZE")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("freezing %s: %w\n%s", database, err, out)
		}
	}
	return nil
}

// Close stops the server and removes its files.
func (c *Cluster) Close() error {
	defer c.unwatch()
	return errors.Join(c.stop("immediate"), c.home.remove())
}

// DSN returns a connection string for a server, or a proxy to it, at addr.
func DSN(addr, role, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, Password, addr, database)
}

// FailoverDSN returns a connection string for the first of the servers that accepts writes.
func FailoverDSN(role, database string, addrs ...string) string {
	return DSN(strings.Join(addrs, ","), role, database) + "&target_session_attrs=read-write"
}

// New is Start for a test, which closes the cluster.
func New(tb testing.TB, settings ...string) *Cluster {
	tb.Helper()
	return ForTest(tb, func() (*Cluster, error) { return Start(settings...) })
}

// ForTest starts a server, such as a Standby or a Bouncer, and closes it when
// the test ends. If its program is not installed the test is skipped, or fails
// if CUCKOO_REQUIRE_POSTGRES is set.
func ForTest[S interface{ Close() error }](tb testing.TB, start func() (S, error)) S {
	tb.Helper()
	server, err := start()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CUCKOO_REQUIRE_POSTGRES") == "" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})
	return server
}
