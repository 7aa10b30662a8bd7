// Package pgtest runs a throwaway PostgreSQL cluster on loopback, for tests and
// benchmarks.
package pgtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// ErrNotInstalled says how to get PostgreSQL.
var ErrNotInstalled = errors.New("PostgreSQL's initdb was not found: install the server (on Debian: apt-get install postgresql), or put it on PATH")

// Password is that of every role that a test connects as.
const Password = "s3cret-for-tests"

// A Cluster is a running server.
type Cluster struct {
	Addr string

	bin, dir string
}

// Start makes and starts a cluster, with wal_level=logical unless the settings
// say otherwise. Its superuser is postgres.
func Start(settings ...string) (*Cluster, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(found) == 0 {
			return nil, ErrNotInstalled
		}
		initdb = found[len(found)-1]
	}
	c := &Cluster{bin: filepath.Dir(initdb)}
	if c.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return nil, err
	}
	if err := c.create(settings); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

func (c *Cluster) create(settings []string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.Addr = listener.Addr().String()
	_, port, _ := net.SplitHostPort(c.Addr)

	err = os.WriteFile(filepath.Join(c.dir, "password"), []byte(Password), 0o600)
	if err == nil && os.Geteuid() == 0 {
		err = exec.Command("chown", "-R", unprivileged, c.dir).Run()
	}
	if err == nil {
		err = c.run("initdb", "--username=postgres", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--locale=C", "--no-sync")
	}
	if err == nil {
		settings = append([]string{
			"listen_addresses='127.0.0.1'", "port=" + port, "unix_socket_directories=''",
			"wal_level=logical", "fsync=off", "max_replication_slots=50", "max_wal_senders=50",
		}, settings...)
		err = os.WriteFile(filepath.Join(c.dir, "data", "postgresql.conf"), []byte(strings.Join(settings, "\n")+"\n"), 0o600)
	}
	if err := errors.Join(err, listener.Close()); err != nil {
		return err
	}
	return c.run("pg_ctl", "start", "--wait", "--log=log")
}

// PostgreSQL refuses to run as root.
const unprivileged = "nobody"

func (c *Cluster) run(program string, args ...string) error {
	args = append([]string{filepath.Join(c.bin, program), "--pgdata=data"}, args...)
	if os.Geteuid() == 0 {
		args = append([]string{"runuser", "-u", unprivileged, "--"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = c.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(c.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, log)
	}
	return nil
}

// Restart ends every connection, stops the server and starts it again.
func (c *Cluster) Restart() error {
	return c.run("pg_ctl", "restart", "--wait", "--mode=fast", "--log=log")
}

// Close stops the server and removes its files.
func (c *Cluster) Close() error {
	return errors.Join(c.run("pg_ctl", "stop", "--wait", "--mode=immediate"), os.RemoveAll(c.dir))
}

// DSN returns a connection string for a server, or a proxy to it, at addr.
func DSN(addr, role, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, Password, addr, database)
}

// New is Start for a test, which ends the cluster. Without PostgreSQL the test
// is skipped, or fails if CUCKOO_REQUIRE_POSTGRES is set.
func New(tb testing.TB, settings ...string) *Cluster {
	tb.Helper()
	c, err := Start(settings...)
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CUCKOO_REQUIRE_POSTGRES") == "" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := c.Close(); err != nil {
			tb.Error(err)
		}
	})
	return c
}
