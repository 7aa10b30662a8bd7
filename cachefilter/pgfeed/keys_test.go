package pgfeed_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestKeys(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"composite keys":                           compositeKeys,
		"UUIDs and other types with no parser":     keysWithoutParser,
		"digits in a text column are unmarshalled": digitsAreUnmarshalled,
		"a joined value is dropped by any table":   joinedValues,
		"by email beside by id":                    byEmail,
		"by lower(email)":                          byLowerEmail,
		"keys are spelled as the loaders do":       latin1,
		"tables are found as the loaders do":       loadersSearchPath,
	})
}

func wantKeys[K comparable](db *database, g *guard.Guard[K], keys ...K) {
	db.t.Helper()
	db.must(g.Sync(db.ctx))
	for _, key := range keys {
		if g.Absent(key) {
			db.t.Errorf("%.40v is denied", key)
		}
	}
	if s := g.Stats(); s.Keys != len(keys) {
		db.t.Errorf("want %d keys: %+v", len(keys), s)
	}
}

func compositeKeys(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TABLE members (note text, login text, team int, PRIMARY KEY (team, login));
		ALTER TABLE members ALTER login SET STORAGE EXTERNAL;
		INSERT INTO members VALUES ('', 'ann', 1), ('', 'bob', 1), ('', '', 2), ('', 'too large', 70000);
		CREATE PUBLICATION keys FOR TABLE members`)
	type key struct {
		team  uint16
		Login string
	}
	g := newGuard(db, pgfeed.Config[key]{Conn: db.connect(db.pool, ""), Table: "members", KeyColumns: []string{"team", "login"}}, guard.Config[key]{})
	wantKeys(db, g, key{1, "ann"}, key{1, "bob"}, key{2, ""})

	long := strings.Repeat("stored out of line ", 120)
	db.exec("INSERT INTO members VALUES ('', $1, 3)", long)
	db.exec("UPDATE members SET team = team + 10 WHERE login <> 'bob'; DELETE FROM members WHERE login = 'bob'; UPDATE members SET note = 'x'")
	wantKeys(db, g, key{11, "ann"}, key{12, ""}, key{13, long})
}

// uuid stands for the types of the UUID packages.
type uuid [16]byte

func (u *uuid) UnmarshalText(text []byte) error {
	_, err := hex.Decode(u[:], []byte(strings.ReplaceAll(string(text), "-", "")))
	return err
}

// userID is written "user_7", and stored as 7.
type userID int64

func (id *userID) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "user_%d", (*int64)(id))
	return err
}

func keysWithoutParser(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TYPE plan AS ENUM ('free', 'paid');
		CREATE TABLE t (u uuid, id bigint, label text, plan plan, active bool);
		ALTER TABLE t REPLICA IDENTITY FULL;
		INSERT INTO t VALUES ('AB000000-0000-0000-0000-000000000001', 1, 'user_1', 'free', true), (NULL, NULL, NULL, NULL, NULL);
		CREATE PUBLICATION keys FOR TABLE t`)
	type key struct {
		U         uuid
		ID, Label userID
		Plan      string
		Active    bool
	}
	conn := db.connect(db.pool, "")
	uuids := newGuard(db, pgfeed.Config[uuid]{Conn: conn, Table: "t", KeyColumn: "u"}, guard.Config[uuid]{})
	arrays := newGuard(db, pgfeed.Config[[16]byte]{Conn: conn, Table: "t", KeyColumns: []string{"u"}}, guard.Config[[16]byte]{})
	all := newGuard(db, pgfeed.Config[key]{Conn: conn, Table: "t", KeyColumns: []string{"u", "id", "label", "plan", "active"}}, guard.Config[key]{})
	first, second := uuid{0: 0xab, 15: 1}, uuid{15: 2}
	wantKeys(db, uuids, first)
	wantKeys[[16]byte](db, arrays, first)
	wantKeys(db, all, key{first, 1, 1, "free", true})

	db.exec("UPDATE t SET u = '00000000-0000-0000-0000-000000000002', id = 2, label = 'user_2', plan = 'paid', active = false WHERE u IS NULL")
	wantKeys(db, uuids, first, second)
	wantKeys[[16]byte](db, arrays, first, second)
	db.exec("ALTER TYPE plan RENAME VALUE 'free' TO 'basic'")
	wantKeys(db, all, key{first, 1, 1, "basic", true}, key{second, 2, 2, "paid", false})
}

// hexID is written "10" when it is 16.
type hexID uint64

func (id *hexID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = hexID(n)
	return err
}

func digitsAreUnmarshalled(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE DOMAIN serial_number AS bigint; CREATE DOMAIN part_number AS serial_number;
		CREATE TABLE t (code text, number part_number, PRIMARY KEY (code, number)); INSERT INTO t VALUES ('ff', 255), ('10', 16);
		CREATE PUBLICATION keys FOR TABLE t`)
	conn := db.connect(db.pool, "")
	follow := func(column string, also ...pgfeed.Dependent) *guard.Guard[hexID] {
		return newGuard(db, pgfeed.Config[hexID]{Conn: conn, Table: "t", KeyColumn: column, Also: also}, guard.Config[hexID]{})
	}
	byCode, byNumber := follow("code"), follow("number")
	wantKeys(db, byCode, 255, 16)
	wantKeys(db, byNumber, 255, 16)
	db.exec("INSERT INTO t VALUES ('20', 32)")
	wantKeys(db, byCode, 255, 16, 32)
	wantKeys(db, byNumber, 255, 16, 32)
	db.wantSetupError(follow("code", pgfeed.Dependent{Table: "t", KeyColumns: []string{"number"}}).Ready(db.ctx), "differently")
}

func joinedValues(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+`
		CREATE TABLE roles (id serial PRIMARY KEY, owner int NOT NULL, role text);
		INSERT INTO roles (owner, role) VALUES (1, 'admin')`)
	cache := newCache(db, pgfeed.Config[int64]{
		Conn: db.connect(db.pool, ""), Table: "users", KeyColumn: "id",
		Also: []pgfeed.Dependent{{Table: "roles", KeyColumns: []string{"owner"}}},
	}, 0, func(ctx context.Context, id int64) pgx.Row {
		return db.pool.QueryRow(ctx, "SELECT concat_ws(':', name, (SELECT string_agg(role, ',' ORDER BY id) FROM roles WHERE owner = $1)) FROM users WHERE id = $1", id)
	})
	for _, cause := range []string{"replica identity of public.roles", "lacks table public.roles"} {
		err := cache.Ready(db.ctx)
		db.wantSetupError(err, cause)
		runAdvice(db, err)
	}
	r := replica{cache, db, "users"}
	for _, step := range [][3]string{
		{"", "user 1:admin", "user 2"},
		{"INSERT INTO roles (owner, role) VALUES (2, 'guest'), (500, 'of nobody')", "user 1:admin", "user 2:guest"},
		{"UPDATE roles SET owner = 2 WHERE owner = 1", "user 1", "user 2:admin,guest"},
		{"DELETE FROM roles WHERE role = 'admin'", "user 1", "user 2:guest"},
		{"UPDATE users SET name = 'two' WHERE id = 2", "user 1", "two:guest"},
		{"ALTER TABLE roles ALTER role TYPE text USING upper(role)", "user 1", "two:GUEST"},
		{"TRUNCATE roles", "user 1", "two"},
	} {
		db.exec(step[0])
		r.sync()
		r.want(1, step[1])
		r.want(2, step[2])
	}
	r.wantRescans(0)
}

// accounts is set up as the manual's recipes say.
const accounts = `
	CREATE TABLE users (id bigint PRIMARY KEY, email text NOT NULL UNIQUE, name text);
	CREATE UNIQUE INDEX users_identity ON users (id, email);
	ALTER TABLE users REPLICA IDENTITY USING INDEX users_identity;
	CREATE PUBLICATION keys FOR TABLE users;`

func byEmail(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, accounts+"INSERT INTO users VALUES (1, 'ann@example.com', 'Ann'); CREATE INDEX ON users (lower(name), email)")
	conn := db.connect(db.pool, "")
	byID := db.sharing(conn, "users")
	cache := newCache(db, pgfeed.Config[string]{Conn: conn, Table: "users", KeyColumn: "email"}, 0, func(ctx context.Context, email string) pgx.Row {
		return db.pool.QueryRow(ctx, "SELECT name FROM users WHERE email = $1", email)
	})
	for _, step := range [][4]string{
		{"", "Ann", "Ann", ""},
		{"UPDATE users SET name = 'Anne'", "Anne", "Anne", ""},
		{"UPDATE users SET email = 'anne@example.com'", "Anne", "", "Anne"},
		{"DELETE FROM users", "", "", ""},
	} {
		db.exec(step[0])
		byID.sync()
		db.must(cache.Sync(db.ctx))
		byID.want(1, step[1])
		wantValue(db, cache, "ann@example.com", step[2])
		wantValue(db, cache, "anne@example.com", step[3])
	}
}

func byLowerEmail(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, accounts+"INSERT INTO users VALUES (1, 'Ann@Example.com', 'Ann'); CREATE UNIQUE INDEX ON users (lower(email))")
	cache := newCache(db, pgfeed.Config[string]{
		Conn: db.connect(db.pool, ""), Table: "users", KeyColumn: "email",
		ParseKey: func(s string) (string, error) { return strings.ToLower(s), nil },
	}, 0, func(ctx context.Context, email string) pgx.Row {
		return db.pool.QueryRow(ctx, "SELECT name FROM users WHERE lower(email) = $1", email)
	})
	for _, step := range [][2]string{
		{"", "Ann"},
		{"UPDATE users SET email = 'ANN@example.com', name = 'Anne'", "Anne"},
		{"UPDATE users SET email = 'Bob@example.com'", ""},
	} {
		db.exec(step[0])
		db.must(cache.Sync(db.ctx))
		wantValue(db, cache, strings.ToLower("aNN@example.COM"), step[1])
	}
}

func afterConnect(sql string) func(*pgxpool.Config) {
	return func(c *pgxpool.Config) {
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, sql)
			return err
		}
	}
}

func latin1(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `
		CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES (E'Jos\xe9'); CREATE PUBLICATION keys FOR TABLE t`,
		"ENCODING LATIN1 TEMPLATE template0")
	follow := func(pool *pgxpool.Pool, dsn string) *guard.Guard[string] {
		return newGuard(db, pgfeed.Config[string]{Conn: db.connect(pool, dsn), Table: "t", KeyColumn: "k"}, guard.Config[string]{})
	}
	db.wantSetupError(follow(nil, db.dsn()).Ready(db.ctx), "client_encoding")

	raw := follow(db.pool, "")
	byHook := follow(db.newPool(db.dsn(), afterConnect("SET client_encoding = UTF8")), "")
	byDSN := follow(nil, db.dsn()+"&client_encoding=UTF8")
	wantKeys(db, raw, "Jos\xe9")
	wantKeys(db, byHook, "José")
	wantKeys(db, byDSN, "José")
	db.exec(`UPDATE t SET k = E'Zo\xeb'`)
	wantKeys(db, raw, "Zo\xeb")
	wantKeys(db, byHook, "Zoë")
	wantKeys(db, byDSN, "Zoë")
}

func loadersSearchPath(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, usersTable+`
		CREATE SCHEMA tenant; CREATE TABLE tenant.users (id int PRIMARY KEY); INSERT INTO tenant.users VALUES (500);
		ALTER PUBLICATION keys ADD TABLE tenant.users`)
	conn := db.connect(db.newPool(db.dsn(), afterConnect("SET search_path = tenant")), "")
	wantKeys(db, newGuard(db, pgfeed.Config[int]{Conn: conn, Table: "users", KeyColumn: "id"}, guard.Config[int]{}), 500)
}
