package pgfeed_test

import (
	"bytes"
	"cmp"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestBadConfigNamesItsFieldAndNoPassword(t *testing.T) {
	type config = pgfeed.Config[string]
	for field, c := range map[string]config{
		"Publication":        {DSN: "host=x", Table: "t", KeyColumn: "k"},
		"Table":              {DSN: "host=x", Publication: "p", Table: "t\x00", KeyColumn: "k"},
		"KeyColumn":          {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: strings.Repeat("k", 64)},
		"DSN":                {DSN: "postgres://app:hunter2 %@host:port/db", Publication: "p", Table: "t", KeyColumn: "k"},
		"both set":           {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k", KeyColumns: []string{"k"}},
		"KeyColumns":         {DSN: "host=x", Publication: "p", Table: "t", KeyColumns: []string{"a", "b"}},
		"Conn":               {Conn: new(pgfeed.Conn), DSN: "host=x", Table: "t", KeyColumn: "k"},
		"Also[0].Table":      {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k", Also: []pgfeed.Dependent{{KeyColumns: []string{"k"}}}},
		"Also[0].KeyColumns": {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k", Also: []pgfeed.Dependent{{Table: "u"}}},
		"Also[0].AnyRow":     {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k", Also: []pgfeed.Dependent{{Table: "u", KeyColumns: []string{"k"}, AnyRow: true}}},
		"outside the key":    {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k", IgnoreColumns: []string{"k"}},
		"IgnoreColumns":      {DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k", IgnoreColumns: []string{""}},
		"invalid":            {DSN: "host=x user= password=hunter2", Publication: "p", Table: "t", KeyColumn: "k"},
	} {
		if _, err := pgfeed.New(c); err == nil || !strings.Contains(err.Error(), field) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error %v should mention %s and no password", err, field)
		}
	}
	_, err := pgfeed.New(pgfeed.Config[float64]{DSN: "host=x", Publication: "p", Table: "t", KeyColumn: "k"})
	if err == nil || !strings.Contains(err.Error(), "ParseKey") {
		t.Errorf("a float key: %v", err)
	}
	if _, err := pgfeed.Connect(pgfeed.Database{Publication: "p"}); err == nil || !strings.Contains(err.Error(), "Pool") {
		t.Errorf("no pool: %v", err)
	}
}

// wantRefusal checks that Ready and the log name the cause. If the message has
// a statement to run, it checks that the statement mends the set-up.
func wantRefusal(db *database, dsn, cause string) {
	db.t.Helper()
	var logged bytes.Buffer
	g := newGuard(db, pgfeed.Config[string]{DSN: dsn, Publication: "p", Table: "t", KeyColumn: "k"},
		guard.Config[string]{MaxLag: time.Minute, Logger: slog.New(slog.NewTextHandler(&logged, nil))})

	err := g.Ready(db.ctx)
	if db.wantSetupError(err, cause); g.Absent("key") || g.Stats().Code != "setup" {
		db.t.Fatalf("%+v", g.Stats())
	}
	if runAdvice(db, err) {
		db.must(g.Ready(db.ctx))
	}
	g.Close()
	if text := logged.String(); !strings.Contains(text, cause) || strings.Contains(text+err.Error(), pgtest.Password) {
		db.t.Errorf("the log lacks the cause, or shows the password: %s", text)
	}
}

// runAdvice runs the statements that err ends with, if any.
func runAdvice(db *database, err error) bool {
	db.t.Helper()
	_, advice, ok := strings.Cut(err.Error(), "; run: ")
	if !ok {
		return false
	}
	for statement := range strings.SplitSeq(advice, "; ") {
		if statement == "and restart the server" {
			db.must(db.cluster.Restart())
		} else {
			db.exec(statement)
		}
	}
	return true
}

var serverNeeds = map[string]string{
	"row filter":       "current_setting('server_version_num')::int >= 150000",
	"column list":      "current_setting('server_version_num')::int >= 150000",
	"nondeterministic": "EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu')",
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
		{cause: "strings.ToLower", schema: good + "CREATE UNIQUE INDEX ON t (n, lower(k))"},
		{cause: "strings.ToLower", schema: keyed("varchar(80)") + "CREATE INDEX ON t (upper(k))"},
		{cause: "under its own name", schema: `CREATE TABLE root (k text PRIMARY KEY) PARTITION BY LIST (k);
			CREATE TABLE t PARTITION OF root DEFAULT; CREATE PUBLICATION p FOR TABLE root WITH (publish_via_partition_root)`},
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

// Each case is a working application. After all the advice that it is given,
// its writes must still work, and its rows be as they were.
func TestAdviceBreaksNoWrite(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t)
	const (
		bare      = "CREATE TABLE t (k text NOT NULL, n int);"
		keyed     = "CREATE TABLE t (k text NOT NULL UNIQUE, n int, id serial PRIMARY KEY);"
		generated = "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * n) STORED;"
	)
	for name, tc := range map[string]struct {
		schema   string
		version  int
		mendable bool
	}{
		"no identity and no publication": {bare, 14, true},
		"an heir with no identity":       {keyed + "CREATE TABLE heir () INHERITS (t)", 14, true},
		"unlogged, in a publication of all tables": {
			"CREATE UNLOGGED TABLE t (k text, n int); CREATE PUBLICATION p FOR ALL TABLES", 14, true},
		"partitions with no identity": {`CREATE TABLE t (k text, n int) PARTITION BY LIST (k);
			CREATE TABLE a PARTITION OF t FOR VALUES IN ('a'); CREATE TABLE b PARTITION OF t DEFAULT; CREATE PUBLICATION p`, 14, true},
		"a generated column":                    {keyed + generated, 14, true},
		"a column list elsewhere":               {keyed + "CREATE PUBLICATION other FOR TABLE t (id, k)", 15, true},
		"a column list that lacks the key":      {keyed + "CREATE PUBLICATION other FOR TABLE t (id, n)", 15, false},
		"a generated column in a full identity": {bare + generated + "ALTER TABLE t REPLICA IDENTITY FULL", 18, false},
		"a publication of inserts":              {keyed + "CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')", 14, false},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, cluster, "")
			db.needs(tc.version)
			db.exec(tc.schema + "; INSERT INTO t (k, n) VALUES ('kept', 1)")
			const rows = "SELECT hashtext(string_agg(t::text, ' ')) FROM t"
			before := db.count(rows)
			g := newGuard(db, pgfeed.Config[string]{DSN: db.dsn(), Publication: "p", Table: "t", KeyColumn: "k"}, guard.Config[string]{})
			err := g.Ready(db.ctx)
			for ; err != nil && runAdvice(db, err); err = g.Ready(db.ctx) {
				db.exec(`INSERT INTO t (k, n) VALUES ('a', 2), ('b', 3); UPDATE t SET n = n + 1 WHERE k <> 'kept'; DELETE FROM t WHERE k <> 'kept'`)
			}
			if (err == nil) != tc.mendable || db.count(rows) != before {
				t.Errorf("Ready = %v, or the rows changed", err)
			}
		})
	}
}
