package pgfeed_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestReadingAsTheLoadersDo(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"the feed's role would find another table":     otherRoleOtherTable,
		"the pool comes to find another table":         poolChangesItsPath,
		"a character that the loaders' encoding lacks": unspellableCharacter,
		"an encoding that the feed cannot convert to":  multibyteLoaders,
	})
}

const tenantUsers = `CREATE SCHEMA tenant; CREATE TABLE tenant.users (id bigint PRIMARY KEY, name text);
	INSERT INTO tenant.users VALUES (500, 'tenant'); ALTER PUBLICATION keys ADD TABLE tenant.users;`

func otherRoleOtherTable(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+tenantUsers)
	db.newRole("tenant", "")
	db.newRole("feed", "")
	db.exec("GRANT SELECT ON tenant.users TO tenant, feed")
	start := func(path string) replica {
		pool := db.newPool(pgtest.DSN(cluster.Addr, "tenant", db.name), afterConnect("SELECT set_config('search_path', '"+path+"', false)"))
		return db.start(pgfeed.Config[int64]{Conn: db.connect(pool, pgtest.DSN(cluster.Addr, "feed", db.name)), Table: "users"}, pool, 0)
	}
	want := func(r replica, id int64, name string) {
		t.Helper()
		db.must(r.Sync(db.ctx))
		r.want(id, name)
	}

	db.exec("GRANT USAGE ON SCHEMA tenant TO feed")
	early := start("tenant,public")
	want(early, 1, "user 1")
	db.exec("GRANT USAGE ON SCHEMA tenant TO tenant")
	want(early, 500, "tenant")
	want(start("$user,public"), 500, "tenant")

	db.exec("REVOKE USAGE ON SCHEMA tenant FROM feed")
	db.wantSetupError(start("tenant,public").Ready(db.ctx), "USAGE")
}

func poolChangesItsPath(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	var moved atomic.Bool
	pool := db.newPool(db.dsn(), func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			if moved.Load() {
				c.RuntimeParams["search_path"] = "tenant"
			}
			return nil
		}
	})
	r := db.start(pgfeed.Config[int64]{Conn: db.connect(pool, ""), Table: "users"}, pool, shortLag).ready()
	db.exec(tenantUsers) // in a schema that the loaders do not search
	r.sync()
	r.wantRescans(0)

	moved.Store(true)
	pool.Reset()
	db.eventually("the other table is followed", func() bool { s := r.guardStats(); return s.State == guard.Trusted && s.Keys == 1 })
	r.want(500, "tenant")
}

func unspellableCharacter(t *testing.T, cluster *pgtest.Cluster) {
	for encoding, euro := range map[string][]string{"LATIN1": nil, "WIN1250": {"\x80"}, "LATIN9": {"\xa4"}} {
		db := newDatabase(t, cluster, "CREATE TABLE t (k text, note text)"+publishT+
			"CREATE TABLE other (note text); ALTER PUBLICATION keys ADD TABLE other; INSERT INTO t VALUES ('José', '€'), ('漢', ''), ('€', '')")
		g := keysOf[string](db, db.connect(db.newPool(db.dsn()+"&client_encoding="+encoding, nil), ""), nil, "k")
		wantKeys(db, g, append(euro, "Jos\xe9")...)
		db.exec("INSERT INTO other VALUES ('€漢'); INSERT INTO t VALUES ('JOSÉ', '€漢'), ('字', ''); DELETE FROM t WHERE k IN ('José', '漢')")
		if wantKeys(db, g, append(euro, "JOS\xc9")...); g.Stats().Rebuilds != 0 {
			t.Errorf("%s: %+v", encoding, g.Stats())
		}
	}
}

func multibyteLoaders(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, strings.Replace(usersTable, "PRIMARY KEY, name text NOT NULL", ", name text, PRIMARY KEY (id, name)", 1))
	conn := db.connect(db.newPool(db.dsn()+"&client_encoding=SJIS", nil), "")
	r := db.sharing(conn, "users")
	db.exec("INSERT INTO users VALUES (500, '🙂')")
	r.sync()
	r.wantRescans(0)
	db.wantSetupError(newGuard(db, pgfeed.Config[string]{Conn: conn, Table: "users", KeyColumn: "name"}, guard.Config[string]{}).Ready(db.ctx), "SJIS")
}
