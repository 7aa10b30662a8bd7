package pgfeed_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestWhatDropsAValue(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"a list needs no row, and follows a table without its key": listOfProjects,
		"with no scan, absences stay exact":                        absencesWithoutScan,
		"with no scan, there is no wait for locks or other scans":  readyWithoutScan,
		"ignored columns hide no other change":                     ignoredColumns,
		"ignored columns need the whole old row":                   ignoredColumnsSetUp,
		"a table with no columns":                                  noColumns,
	})
}

// mend follows the advice of each set-up error in turn.
func mend(db *database, ready func(context.Context) error, causes ...string) {
	db.t.Helper()
	for _, cause := range causes {
		err := ready(db.ctx)
		db.wantSetupError(err, cause)
		runAdvice(db, err)
	}
	db.must(ready(db.ctx))
}

func listOfProjects(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TABLE members (member bigint, project text, PRIMARY KEY (member, project));
		CREATE TABLE projects (name text, archived bool DEFAULT false);
		INSERT INTO projects VALUES ('a'), ('b'); INSERT INTO members VALUES (1, 'a');
		CREATE PUBLICATION keys FOR TABLE members`)
	lists := newCache(db, pgfeed.Config[int64]{
		Conn: db.connect(db.pool, ""), Table: "members", KeyColumn: "member", InvalidateOnly: true,
		Also: []pgfeed.Dependent{{Table: "projects", AnyRow: true}},
	}, 0, func(ctx context.Context, member int64) pgx.Row {
		return db.pool.QueryRow(ctx, `SELECT ARRAY(SELECT name FROM members JOIN projects ON name = project
			WHERE member = $1 AND NOT archived ORDER BY name)::text`, member)
	})
	mend(db, lists.Ready, "public.projects has no replica identity", "lacks table public.projects")
	for _, step := range [][3]string{
		{"", "{a}", "{}"},
		{"INSERT INTO members VALUES (2, 'a'), (2, 'b'), (2, 'c')", "{a}", "{a,b}"},
		{"UPDATE projects SET archived = true WHERE name = 'a'", "{}", "{b}"},
		{"INSERT INTO projects VALUES ('c')", "{}", "{b,c}"},
		{"UPDATE members SET member = 1 WHERE project = 'b'", "{b}", "{c}"},
		{"DELETE FROM projects WHERE name = 'c'", "{b}", "{}"},
		{"TRUNCATE projects", "{}", "{}"},
		{"INSERT INTO projects VALUES ('b')", "{b}", "{}"},
		{"TRUNCATE members", "{}", "{}"},
	} {
		db.exec(step[0])
		db.must(lists.Sync(db.ctx))
		wantValue(db, lists, 1, step[1])
		wantValue(db, lists, 2, step[2])
	}
	if s := lists.Stats().Guard; s.Keys != 0 || s.Bytes != 0 || s.Rebuilds != 0 {
		t.Errorf("%+v", s)
	}
}

func absencesWithoutScan(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	r := db.start(pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users", InvalidateOnly: true}, db.pool, 0).ready()
	r.want(1, "user 1")
	r.want(500, "")
	if r.want(500, ""); r.Stats().Loads != 2 {
		t.Errorf("the absence was not remembered: %+v", r.Stats())
	}
	db.exec("INSERT INTO users VALUES (500, 'new')")
	db.must(r.Sync(db.ctx))
	r.want(500, "new")
	if _, ok := r.Get(1); !ok {
		t.Error("another key's value was dropped")
	}
}

func readyWithoutScan(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"CREATE ROLE blind LOGIN REPLICATION PASSWORD '"+pgtest.Password+"'; GRANT SELECT (id) ON users TO blind;"+
		"CREATE TABLE secrets (LIKE users INCLUDING ALL); ALTER TABLE secrets ENABLE ROW LEVEL SECURITY; ALTER PUBLICATION keys ADD TABLE secrets")
	conn := db.connect(db.pool, pgtest.DSN(cluster.Addr, "blind", db.name))
	for range 4 { // each keeps a scan's turn
		db.open(pgfeed.Config[int64]{Conn: conn, Table: "users"})
	}
	db.begin("LOCK secrets")
	db.start(pgfeed.Config[int64]{Conn: conn, Table: "secrets", InvalidateOnly: true}, db.pool, 0).ready()
}

// open starts a feed of a table like users, with no guard.
func (db *database) open(c pgfeed.Config[int64]) guard.Feed[int64] {
	db.t.Helper()
	c.KeyColumn = "id"
	source, err := pgfeed.New(c)
	db.must(err)
	feed, err := source.Open(db.ctx)
	db.must(err)
	db.t.Cleanup(feed.Close)
	return feed
}

func ignoredColumns(t *testing.T, cluster *pgtest.Cluster) {
	const columns = "(id bigint PRIMARY KEY, used int, name text, body text, copy text, ratio float8)"
	for _, schema := range []string{
		"CREATE TABLE users " + columns + "; CREATE PUBLICATION keys FOR TABLE users",
		"CREATE TABLE users " + columns + ` PARTITION BY HASH (id);
			CREATE TABLE part (ratio float8, copy text, body text, name text, used int, id bigint PRIMARY KEY);
			ALTER TABLE users ATTACH PARTITION part FOR VALUES WITH (MODULUS 1, REMAINDER 0); ALTER TABLE part REPLICA IDENTITY FULL;
			CREATE PUBLICATION keys FOR TABLE users WITH (publish_via_partition_root)`,
	} {
		db := newDatabase(t, cluster, schema+`; ALTER TABLE users REPLICA IDENTITY FULL;
			ALTER TABLE users ALTER body SET STORAGE EXTERNAL, ALTER copy SET STORAGE EXTERNAL;
			INSERT INTO users VALUES (1, NULL, 'one', repeat('a', 9000), repeat('b', 9000), 1)`)
		db.exec("ALTER DATABASE " + db.name + " SET extra_float_digits = -10")
		query := func(ctx context.Context, id int64) pgx.Row {
			return db.pool.QueryRow(ctx, "SELECT md5((to_jsonb(users) - 'used')::text) FROM users WHERE id = $1", id)
		}
		cache := newCache(db, pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users", KeyColumn: "id", IgnoreColumns: []string{"used"}}, 0, query)
		r := replica{cache, db, "users"}.ready()
		for _, step := range []struct {
			sql  string
			kept bool
		}{
			{"UPDATE users SET used = 1", true},
			{"UPDATE users SET used = NULL, name = name, body = body || ''", true},
			{"UPDATE users SET used = 2, name = NULL", false},
			{"UPDATE users SET used = 3", true},
			{"UPDATE users SET used = 4, name = ''", false},
			{"UPDATE users SET used = 5, body = repeat('c', 9000)", false},
			{"UPDATE users SET body = copy, copy = body", false},
			{"UPDATE users SET body = NULL", false},
			{"UPDATE users SET ratio = ratio + 1e-12", false},
			{"UPDATE users SET name = 'x'; UPDATE users SET used = 6", false},
			{"ALTER TABLE users ADD added int DEFAULT 7", false},
			{"UPDATE users SET added = NULL", false},
			{"ALTER TABLE users DROP copy", false},
			{"UPDATE users SET used = 7", true},
			{"ALTER TABLE users RENAME used TO counted", false},
			{"UPDATE users SET counted = 8", false},
		} {
			_, err := r.GetOrLoad(db.ctx, 1)
			db.must(err)
			db.exec(step.sql)
			r.sync()
			if _, kept := r.Get(1); kept != step.kept {
				t.Errorf("after %s, the value is kept: %v", step.sql, kept)
			}
		}
	}
}

func ignoredColumnsSetUp(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"ALTER TABLE users ADD used int")
	conn := db.connect(db.pool, "")
	ignoring := func(columns ...string) replica {
		return db.start(pgfeed.Config[int64]{Conn: conn, Table: "users", IgnoreColumns: columns}, db.pool, 0)
	}
	db.wantSetupError(ignoring("Used").Ready(db.ctx), `no column "Used"`)
	r := ignoring("used")
	mend(db, r.Ready, "logs the whole old row")
	db.exec("ALTER TABLE users REPLICA IDENTITY DEFAULT")
	mend(db, r.Sync, "IgnoreColumns")

	db.exec("ALTER TABLE users ADD active bool GENERATED ALWAYS AS (used > 0) STORED")
	db.wantSetupError(r.Sync(db.ctx), `"active" of public.users is generated`)
	ignoring("used", "active").ready()
}

func noColumns(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+"CREATE TABLE bare (); ALTER TABLE bare REPLICA IDENTITY FULL; ALTER PUBLICATION keys ADD TABLE bare")
	conn := db.connect(db.pool, "")
	bystander := db.sharing(conn, "users")
	for _, sql := range []string{"INSERT INTO bare DEFAULT VALUES", "DELETE FROM bare"} {
		r := db.start(pgfeed.Config[int64]{Conn: conn, Table: "users", Also: []pgfeed.Dependent{{Table: "bare", AnyRow: true}}}, db.pool, 0).ready()
		r.want(1, "user 1")
		db.exec(sql)
		bystander.sync()
		bystander.wantRescans(0)
		r.sync()
		if _, ok := r.Get(1); ok {
			t.Errorf("%s kept the value", sql)
		}
	}
}
