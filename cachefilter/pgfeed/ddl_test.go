package pgfeed_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestSchemaChanges(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"those that change how a row reads drop values":   valuesAfterDDL,
		"maintenance drops nothing":                       harmlessDDL,
		"a table leaves its published schema and returns": tableLeavesSchema,
		"another table comes first in the search path":    shadowedTable,
		"a partition whose detach was cancelled":          cancelledDetach,
		"a partition that comes and goes unseen":          passingPartition,
		"a partition's identity changes and changes back": partitionIdentity,
	})
}

// Each step is one of ALTER TABLE, TYPE or DOMAIN that changes what a query
// returns, and streams no row.
func valuesAfterDDL(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE size AS ENUM ('s', 'l'); CREATE TYPE tone AS ENUM ('low');
		CREATE DOMAIN tones AS tone[]; CREATE TYPE voice AS (pitch int, tones tones); CREATE TYPE sizes AS RANGE (subtype = size);
		CREATE TABLE users (id bigint PRIMARY KEY, a text, b text, mood mood, voice voice, sizes sizes_multirange);
		INSERT INTO users VALUES (1, 'a', 'b', 'sad', (1, '{low}'), '{[s,l]}');
		CREATE PUBLICATION keys FOR ALL TABLES;
		CREATE ROLE loader LOGIN PASSWORD '`+pgtest.Password+`'; GRANT SELECT ON users TO loader`)
	loaders := db.newPool(pgtest.DSN(cluster.Addr, "loader", db.name), nil)
	query := func(ctx context.Context, id int64) pgx.Row {
		return loaders.QueryRow(ctx, "SELECT coalesce(max(concat(to_jsonb(users), pg_typeof(mood))), 'hidden') FROM users WHERE id = $1", id)
	}
	r := replica{newCache(db, pgfeed.Config[int64]{Conn: db.connect(db.pool, ""), Table: "users", KeyColumn: "id"}, 0, query), db, "users"}.ready()

	steps := []string{
		"ALTER TABLE users RENAME a TO c; ALTER TABLE users RENAME b TO a; ALTER TABLE users RENAME c TO b",
		"ALTER TABLE users DROP a, ADD a text DEFAULT 'default'",
		"ALTER TABLE users DROP b",
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
		"ALTER TYPE tone RENAME VALUE 'low' TO 'deep'", // in an array, in a domain, in a record
		"ALTER TYPE size RENAME VALUE 's' TO 'small'",  // in a multirange
		"ALTER TYPE voice RENAME ATTRIBUTE pitch TO hertz",
		"ALTER TYPE voice ADD ATTRIBUTE loud bool",
		"ALTER TYPE voice DROP ATTRIBUTE hertz",
		"ALTER TYPE mood RENAME TO temper",
		"CREATE TYPE rank AS ENUM ('new'); ALTER TABLE users ADD rank rank DEFAULT 'new'",
		"ALTER TYPE rank RENAME VALUE 'new' TO 'old'", // of a column that came after the scan
		"ALTER TABLE users ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY everyone ON users USING (true)",
		"ALTER POLICY everyone ON users USING (false)",
		"ALTER TABLE users DISABLE ROW LEVEL SECURITY",
	}
	if db.count("SELECT current_setting('server_version_num')::int") >= 18_00_00 {
		steps = append(steps, "ALTER TABLE users ADD v int GENERATED ALWAYS AS (1) VIRTUAL", "ALTER TABLE users ALTER v SET EXPRESSION AS (2)")
	}
	step := func(sql string) {
		before, err := r.GetOrLoad(db.ctx, 1)
		db.must(err)
		db.exec(sql)
		var after string
		if db.must(query(db.ctx, 1).Scan(&after)); after == before {
			t.Fatalf("%s leaves the row as %s", sql, after)
		}
		r.sync()
		r.want(1, after)
	}
	for _, sql := range steps {
		step(sql)
	}
	r.wantRescans(0)
	step("ALTER TABLE users ALTER a TYPE text USING upper(a)")
}

func harmlessDDL(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, tables(1))
	r := db.sharing(db.connect(db.pool, ""), "users")
	r.want(1, "user 1")
	for _, sql := range []string{
		"VACUUM (FREEZE, ANALYZE)", "CREATE INDEX ON users (name)", "REINDEX TABLE CONCURRENTLY users", "GRANT SELECT ON users TO PUBLIC",
		"ALTER TABLE users SET (fillfactor = 90), ADD CHECK (id > 0)", "VACUUM FULL t0", "ALTER PUBLICATION keys DROP TABLE t0",
		"CREATE PUBLICATION other FOR TABLE users",
	} {
		db.exec(sql)
		r.sync()
		if _, ok := r.Get(1); !ok {
			t.Fatalf("%s cleared the cache", sql)
		}
	}
}

func tableLeavesSchema(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE SCHEMA away; CREATE TABLE users (id bigint PRIMARY KEY, name text)")
	db.needs(15)
	db.exec("CREATE PUBLICATION keys FOR TABLES IN SCHEMA public")
	r := db.sharing(db.connect(db.pool, ""), "users")
	db.exec("ALTER TABLE users SET SCHEMA away; INSERT INTO away.users VALUES (1, 'quiet'); ALTER TABLE away.users SET SCHEMA public")
	r.sync()
	r.want(1, "quiet")
}

func shadowedTable(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable)
	r := db.sharing(db.connect(db.pool, ""), "users")
	db.exec(`CREATE SCHEMA postgres; CREATE TABLE postgres.users (LIKE public.users INCLUDING ALL);
		INSERT INTO postgres.users VALUES (500, 'shadow'); ALTER PUBLICATION keys ADD TABLE postgres.users`)
	db.pool.Reset() // its prepared statements name the old table
	r.sync()
	r.want(500, "shadow")
}

const partitioned = `
	CREATE TABLE users (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (1000);
	CREATE TABLE high (LIKE users INCLUDING ALL);
	INSERT INTO low SELECT n, 'low' FROM generate_series(0, 999) n;
	INSERT INTO high SELECT n, 'high' FROM generate_series(1000, 50000) n;
	CREATE PUBLICATION keys FOR TABLE users`

const attachHigh = "ALTER TABLE users ATTACH PARTITION high FOR VALUES FROM (1000) TO (100000);"

func cancelledDetach(t *testing.T, cluster *pgtest.Cluster) {
	for _, options := range []string{", high;", " WITH (publish_via_partition_root);"} {
		db := newDatabase(t, cluster, partitioned+options+attachHigh)
		reader := db.begin("SELECT FROM users LIMIT 1")
		impatient := db.newPool(db.dsn()+"&lock_timeout=20ms", nil)
		if _, err := impatient.Exec(db.ctx, "ALTER TABLE users DETACH PARTITION high CONCURRENTLY"); err == nil {
			t.Fatal("the detach was not cancelled")
		}
		db.must(reader.Rollback(db.ctx))

		r := db.sharing(db.connect(db.pool, ""), "users")
		db.exec("DELETE FROM high")
		r.sync()
		r.wantRescans(0)
	}
}

func passingPartition(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, partitioned+" WITH (publish_via_partition_root)")
	r := db.sharing(db.connect(db.pool, ""), "users")
	db.exec(attachHigh + "DELETE FROM high; ALTER TABLE users DETACH PARTITION high")
	r.sync()
	r.wantRescans(1)
}

func partitionIdentity(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, partitioned+` WITH (publish_via_partition_root);
		DELETE FROM low WHERE id > 1;
		UPDATE low SET name = id; ALTER TABLE low ALTER name SET NOT NULL; CREATE UNIQUE INDEX by_name ON low (name)`)
	r := db.sharing(db.connect(db.pool, ""), "users")
	db.exec("ALTER TABLE low REPLICA IDENTITY USING INDEX by_name; UPDATE low SET id = 7 WHERE id = 1; ALTER TABLE low REPLICA IDENTITY DEFAULT")
	r.sync()
	r.want(7, "1")
}
