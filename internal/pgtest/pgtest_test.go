package pgtest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, c *pgtest.Cluster, database string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), pgtest.DSN(c.Addr, "postgres", database))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return conn
}

func count(t *testing.T, conn *pgx.Conn, sql string) (n int) {
	t.Helper()
	must(t, conn.QueryRow(t.Context(), sql).Scan(&n))
	return n
}

func TestVacuumAfterWraparoundLosesNothing(t *testing.T) {
	t.Parallel()
	c := pgtest.New(t)
	must(t, c.NearWraparound(40))
	_, err := connect(t, c, "template1").Exec(t.Context(), "CREATE TABLE early AS SELECT 1")
	must(t, err)
	// Far enough to pass the ids that initdb used.
	must(t, c.Exec("DO $$ BEGIN "+strings.Repeat("PERFORM pg_current_xact_id(); COMMIT; ", 1000)+"END $$"))
	must(t, c.Exec("VACUUM FREEZE"))
	must(t, c.Restart()) // so that the server reads the status of each transaction from its files

	conn := connect(t, c, "template1")
	if count(t, conn, "SELECT count(*) FROM early") != 1 {
		t.Error("a row from before the wraparound is lost")
	}
	if count(t, conn, "SELECT pg_current_xact_id()::text::int8 >> 32") != 1 {
		t.Error("the ids did not wrap")
	}
}

func TestDelayedStandbyShowsACommitLate(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	primary := pgtest.New(t)
	standby := connect(t, pgtest.ForTest(t, func() (*pgtest.Cluster, error) { return primary.DelayedStandby(delay) }), "postgres")
	for _, table := range []string{"first", "second"} { // the standby may be slow to connect
		began := time.Now()
		must(t, primary.Exec("CREATE TABLE "+table+" ()"))
		for count(t, standby, "SELECT count(*) FROM pg_class WHERE relname = '"+table+"'") == 0 {
			if time.Sleep(5 * time.Millisecond); time.Since(began) > time.Minute {
				t.Fatal("the commit never arrived")
			}
		}
		if took := time.Since(began); took < delay {
			t.Errorf("the commit arrived after %v, want at least %v", took, delay)
		}
	}
}
