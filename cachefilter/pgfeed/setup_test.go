package pgfeed_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func ExampleNew() {
	source, err := pgfeed.New(pgfeed.Config[int64]{
		DSN: "postgres://app@localhost/app", Publication: "users_keys", Table: "users", KeyColumn: "id",
	})
	if err != nil {
		log.Fatal(err)
	}
	cache, err := cachefilter.New(cachefilter.Config[int64, string]{
		MaxCost: 100_000,
		Source:  source,
		Load: func(context.Context, int64) (string, error) {
			return "", cachefilter.ErrNotFound // query the primary here
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
}

func TestBadConfigNamesItsFieldAndNoPassword(t *testing.T) {
	type config = pgfeed.Config[string]
	for field, c := range map[string]config{
		"Publication": {DSN: "host=x", Table: "t", KeyColumn: "k"},
		"Table":       {DSN: "host=x", Publication: "p", Table: "t\x00", KeyColumn: "k"},
		"KeyColumn":   {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: strings.Repeat("k", 64)},
		"DSN":         {DSN: "postgres://app:hunter2 %@host:port/db", Publication: "p", Table: "t", KeyColumn: "k"},
		"invalid":     {DSN: "host=x user= password=hunter2", Publication: "p", Table: "t", KeyColumn: "k"},
	} {
		if _, err := pgfeed.New(c); err == nil || !strings.Contains(err.Error(), field) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error %v should mention %s and no password", err, field)
		}
	}
	_, err := pgfeed.New(pgfeed.Config[float64]{DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k"})
	if err == nil || !strings.Contains(err.Error(), "ParseKey") {
		t.Errorf("a float key: %v", err)
	}
}

// wantRefusal checks that Ready and the log name the cause. If the message has
// a statement to run, it checks that the statement mends the set-up.
func wantRefusal(db *database, dsn, cause string) {
	db.t.Helper()
	source, err := pgfeed.New(pgfeed.Config[string]{DSN: dsn, Publication: "p", Table: "t", KeyColumn: "k"})
	db.must(err)
	var logged bytes.Buffer
	g, err := guard.New(guard.Config[string]{Source: source, MaxLag: time.Minute, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	db.must(err)
	defer g.Close()

	err = g.Ready(db.ctx)
	if !errors.Is(err, guard.ErrSetup) || !strings.Contains(err.Error(), cause) || g.Absent("key") || g.Stats().Code != "setup" {
		db.t.Fatalf("Ready = %v, want a set-up error about %q", err, cause)
	}
	if _, mend, ok := strings.Cut(err.Error(), "; run: "); ok {
		mend, restart := strings.CutSuffix(mend, "; and restart the server")
		db.exec(mend)
		if restart {
			db.must(db.cluster.Restart())
		}
		db.must(g.Ready(db.ctx))
	}
	g.Close()
	if text := logged.String(); !strings.Contains(text, cause) || strings.Contains(text+err.Error(), pgtest.Password) {
		db.t.Errorf("the log lacks the cause, or shows the password: %s", text)
	}
}

var serverNeeds = map[string]string{
	"row filter":       "current_setting('server_version_num')::int >= 150000",
	"column list":      "current_setting('server_version_num')::int >= 150000",
	"nondeterministic": "EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')",
}

func TestWrongSetUpIsNamedAndMended(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t, "wal_level=replica")
	const (
		publish = "CREATE PUBLICATION p FOR TABLE t;"
		table   = "CREATE TABLE t (k text PRIMARY KEY, n int);"
		good    = table + publish
		login   = " LOGIN PASSWORD '" + pgtest.Password + "';"
	)
	keyed := func(columnType string) string { return "CREATE TABLE t (k " + columnType + " PRIMARY KEY);" + publish }
	for _, tc := range []struct{ cause, schema, role string }{
		{cause: "wal_level", schema: good}, // first: it mends the cluster for the rest
		{cause: "password", schema: good, role: "stranger"},
		{cause: "REPLICATION", schema: good + "CREATE ROLE a" + login + "GRANT SELECT ON t TO a", role: "a"},
		{cause: "GRANT SELECT", schema: good + "CREATE ROLE b REPLICATION" + login, role: "b"},
		{cause: "row-level security", role: "c",
			schema: good + "CREATE ROLE c REPLICATION" + login + "GRANT SELECT ON t TO c; ALTER TABLE t ENABLE ROW LEVEL SECURITY"},
		{cause: "no table", schema: `CREATE TABLE "T" (k text)`},
		{cause: "no column", schema: `CREATE TABLE t ("K" text);` + publish},
		{cause: "no publication", schema: table},
		{cause: "lacks table", schema: table + "CREATE PUBLICATION p"},
		{cause: "lacks table", schema: good + "CREATE TABLE heir (PRIMARY KEY (k)) INHERITS (t)"},
		{cause: "omits", schema: table + "CREATE PUBLICATION p FOR TABLE t WITH (publish = 'update, delete')"},
		{cause: "row filter", schema: table + "CREATE PUBLICATION p FOR TABLE t WHERE (k <> 'x')"},
		{cause: "column list", schema: table + "CREATE PUBLICATION p FOR TABLE t (n)"},
		{cause: "replica identity", schema: good + "ALTER TABLE t REPLICA IDENTITY NOTHING"},
		{cause: "replica identity", schema: "CREATE TABLE t (n int, k text, PRIMARY KEY (n) INCLUDE (k));" + publish},
		{cause: "unlogged", schema: "CREATE UNLOGGED TABLE t (k text PRIMARY KEY); CREATE PUBLICATION p FOR ALL TABLES"},
		{cause: "view", schema: "CREATE VIEW t AS SELECT 'x'::text AS k; CREATE PUBLICATION p"},
		{cause: "generated", schema: keyed("text GENERATED ALWAYS AS ('x') STORED")},
		{cause: "citext", schema: "CREATE EXTENSION citext;" + keyed("citext")},
		{cause: "character(5)", schema: keyed("char(5)")},
		{cause: "uuid", schema: keyed("uuid")},
		{cause: "bigint", schema: keyed("bigint")},
		{cause: "nondeterministic", schema: "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);" +
			keyed("text COLLATE loose")},
	} {
		t.Run(tc.cause, func(t *testing.T) {
			db := newDatabase(t, cluster, "")
			if needs := serverNeeds[tc.cause]; needs != "" && db.count("SELECT count(*) WHERE "+needs) == 0 {
				t.Skip("this server cannot be set up so")
			}
			db.exec(tc.schema)
			wantRefusal(db, pgtest.DSN(cluster.Addr, cmp.Or(tc.role, "postgres"), db.name), tc.cause)
		})
	}
	t.Run("counted as a synchronous standby", func(t *testing.T) {
		db := newDatabase(t, cluster, good)
		db.exec("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'")
		db.must(cluster.Restart())
		wantRefusal(db, db.dsn(), "synchronous_standby_names")
	})
}

func TestRunningOutOfSendersIsNamed(t *testing.T) {
	t.Parallel()
	db := newDatabase(t, pgtest.New(t, "max_wal_senders=0"), "CREATE TABLE t (k text PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t")
	wantRefusal(db, db.dsn(), "ALTER SYSTEM SET max_wal_senders")
}
