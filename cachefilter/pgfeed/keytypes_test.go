package pgfeed_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestKeyTypes(t *testing.T) {
	onOneServer(t, nil, map[string]func(*testing.T, *pgtest.Cluster){
		"bytea as a string or an array":         byteKeys,
		"any type of 16 bytes on a uuid":        uuidKeys,
		"keys that are never equal are refused": unequalKeys,
		"a wrong ParseKey is found out":         wrongParseKey,
		"settings do not change a spelling":     spellingIsPinned,
		"by tenant and lower(email)":            byTenantAndEmail,
		"an index that was the identity":        droppedIdentityIndex,
	})
}

// keysOf follows columns of the table t.
func keysOf[K comparable](db *database, conn *pgfeed.Conn, parse func(string) (K, error), columns ...string) *guard.Guard[K] {
	db.t.Helper()
	return newGuard(db, pgfeed.Config[K]{Conn: conn, Table: "t", KeyColumns: columns, ParseKey: parse}, guard.Config[K]{})
}

const publishT = "; ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION keys FOR TABLE t;"

func byteKeys(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, `CREATE TABLE t (k bytea, label text)`+publishT+`INSERT INTO t VALUES (sha256('old')), (''), ('\x5c7800ff')`)
	conn := db.connect(db.pool, db.dsn()+"&bytea_output=escape")
	strs, arrays := keysOf[string](db, conn, nil, "k"), keysOf[[32]byte](db, conn, nil, "k")
	old, added := sha256.Sum256([]byte("old")), sha256.Sum256([]byte("new"))
	wantKeys(db, strs, string(old[:]), "", "\\x\x00\xff")
	wantKeys(db, arrays, old)
	db.exec("UPDATE t SET k = sha256('new') WHERE k = sha256('old'); DELETE FROM t WHERE k = ''")
	wantKeys(db, strs, string(added[:]), "\\x\x00\xff")
	wantKeys(db, arrays, added)

	mixed := pgfeed.Config[string]{Conn: conn, Table: "t", KeyColumn: "k", Also: []pgfeed.Dependent{{Table: "t", KeyColumns: []string{"label"}}}}
	db.wantSetupError(newGuard(db, mixed, guard.Config[string]{}).Ready(db.ctx), "differently")
}

// This ParseKey keeps the \x of a bytea, which callers leave out.
func wrongParseKey(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TABLE t (k bytea)"+publishT+"INSERT INTO t SELECT int4send(n) FROM generate_series(0, 399) n")
	source, err := pgfeed.New(pgfeed.Config[string]{
		Conn: db.connect(db.pool, ""), Table: "t", KeyColumn: "k", ParseKey: func(text string) (string, error) { return text, nil },
	})
	db.must(err)
	cache, err := cachefilter.New(cachefilter.Config[string, string]{
		MaxCost: 1000, Source: source, MaxLag: shortLag, Logger: quiet,
		Load: func(ctx context.Context, digits string) (value string, err error) {
			err = db.pool.QueryRow(ctx, "SELECT 'valid' FROM t WHERE k = decode($1, 'hex')", digits).Scan(&value)
			if errors.Is(err, pgx.ErrNoRows) {
				err = cachefilter.ErrNotFound
			}
			return value, err
		},
	})
	db.must(err)
	defer cache.Close()
	db.must(cache.Ready(db.ctx))

	key, asked := func(n int) string { return fmt.Sprintf("%08x", n%400) }, 0
	db.eventually("the guard gives up", func() bool {
		asked++
		cache.Del(key(asked))
		wantValue(db, cache, key(asked), "valid")
		return strings.Contains(cache.Stats().Guard.Reason, "ParseKey")
	})
	db.wantSetupError(cache.Ready(db.ctx), "ParseKey")
	var callers sync.WaitGroup
	for n := range 400 {
		callers.Go(func() {
			if _, err := cache.GetOrLoad(db.ctx, key(n)); err != nil {
				t.Errorf("key %d: %v", n, err)
			}
		})
	}
	callers.Wait()
	db.exec("DELETE FROM t WHERE k = int4send(7)")
	time.Sleep(shortLag)
	if wantValue(db, cache, key(7), ""); cache.Stats().Guard.Rebuilds != 1 {
		t.Errorf("%+v", cache.Stats().Guard)
	}
}

// A ulid's text is not that of a uuid.
type ulid [16]byte

func (*ulid) UnmarshalText([]byte) error { return errors.New("want 26 characters") }

// A guid has its first bytes in another order than a uuid.
type guid [16]byte

func (g *guid) UnmarshalText(text []byte) error {
	defer slices.Reverse(g[:4])
	return (*uuid)(g).UnmarshalText(text)
}

func uuidKeys(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TABLE t (k uuid)"+publishT+"INSERT INTO t VALUES ('01000000-0000-0000-0000-000000000000')")
	type both struct {
		ulid ulid
		pg   pgtype.UUID
	}
	conn := db.connect(db.pool, "")
	ulids, guids := keysOf[ulid](db, conn, nil, "k"), keysOf[guid](db, conn, nil, "k")
	pgs, pairs := keysOf[pgtype.UUID](db, conn, nil, "k"), keysOf[both](db, conn, nil, "k", "k")
	for n := byte(1); n <= 2; n++ {
		pg := pgtype.UUID{Bytes: ulid{n}, Valid: true}
		wantKeys(db, ulids, ulid{n})
		wantKeys(db, guids, guid{3: n})
		wantKeys(db, pgs, pg)
		wantKeys(db, pairs, both{ulid{n}, pg})
		db.exec("UPDATE t SET k = '02000000-0000-0000-0000-000000000000'")
	}
}

// A decimal holds a pointer, unless it is zero.
type decimal struct{ value *big.Rat }

func (d *decimal) UnmarshalText(text []byte) error {
	if string(text) != "0" {
		d.value, _ = new(big.Rat).SetString(string(text))
	}
	return nil
}

func unequalKeys(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TABLE t (k numeric, f float8, ip inet)"+publishT+"INSERT INTO t VALUES (0, 0, '::1')")
	conn := db.connect(db.pool, "")
	decimals, addrs := keysOf[decimal](db, conn, nil, "k"), keysOf[netip.Addr](db, conn, nil, "ip")
	floats := keysOf(db, conn, func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }, "f")
	wantKeys(db, decimals, decimal{})
	wantKeys(db, floats, 0)

	db.exec("INSERT INTO t VALUES (1.5, 'NaN', '192.0.2.1')")
	type nested struct {
		IP netip.Addr
		K  decimal
	}
	boxed := keysOf(db, conn, func(s string) (any, error) { return &s, nil }, "k")
	for _, sync := range []func(context.Context) error{decimals.Sync, floats.Sync, boxed.Sync, keysOf[nested](db, conn, nil, "ip", "k").Sync} {
		db.wantSetupError(sync(db.ctx), "not ==")
	}
	wantKeys(db, addrs, netip.IPv6Loopback(), netip.MustParseAddr("192.0.2.1"))
}

func spellingIsPinned(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TABLE t (d date, ts timestamptz, i interval, f float8, b bytea, r regclass)"+publishT)
	spelled := map[string]string{"d": "2024-02-01", "ts": "2024-02-01 03:00:00+00", "i": "1 day 02:00:00", "f": "0.1234567890123", "b": `\x01`, "r": "public.t"}
	conn, running := db.connect(nil, db.dsn()), make(map[string]*guard.Guard[string])
	asItIs := func(text string) (string, error) { return text, nil }
	for column := range spelled {
		running[column] = keysOf(db, conn, asItIs, column)
		wantKeys(db, running[column])
	}
	for name, value := range map[string]string{
		"datestyle": "German", "timezone": "Asia/Tokyo", "intervalstyle": "iso_8601", "extra_float_digits": "-10",
		"bytea_output": "escape", "quote_all_identifiers": "on",
	} {
		db.must(cluster.Set(name, value))
		defer func() { db.must(cluster.Exec("ALTER SYSTEM RESET " + name)); db.exec("SELECT pg_reload_conf()") }()
	}
	db.exec(`INSERT INTO t VALUES ('2024-02-01', '2024-02-01 03:00Z', '1 day 2 hours', 0.1234567890123, '\x01', 't')`)
	for column, text := range spelled {
		wantKeys(db, running[column], text)
		wantKeys(db, keysOf(db, conn, asItIs, column), text) // from a scan
	}
}

// An email is folded, as lower(email) is in the loader's query.
type email string

func (e *email) UnmarshalText(text []byte) error {
	*e = email(strings.ToLower(string(text)))
	return nil
}

func byTenantAndEmail(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TABLE t (tenant int, email text); CREATE UNIQUE INDEX ON t (tenant, lower(email))"+publishT)
	conn := db.connect(db.pool, "")
	type unfolded struct {
		Tenant int
		Email  string
	}
	err := keysOf[unfolded](db, conn, nil, "tenant", "email").Ready(db.ctx)
	if db.wantSetupError(err, "UnmarshalText"); strings.Contains(err.Error(), "ParseKey") {
		t.Errorf("New would refuse this advice: %v", err)
	}

	type login struct {
		Tenant int
		Email  email
	}
	cache := newCache(db, pgfeed.Config[login]{Conn: conn, Table: "t", KeyColumns: []string{"tenant", "email"}}, 0, func(ctx context.Context, l login) pgx.Row {
		return db.pool.QueryRow(ctx, "SELECT email FROM t WHERE tenant = $1 AND lower(email) = $2", l.Tenant, l.Email)
	})
	for _, step := range [][2]string{{"", ""}, {"INSERT INTO t VALUES (1, 'Ann@X')", "Ann@X"}, {"UPDATE t SET email = 'ANN@x'", "ANN@x"}, {"UPDATE t SET tenant = 2", ""}} {
		db.exec(step[0])
		db.must(cache.Sync(db.ctx))
		wantValue(db, cache, login{1, "ann@x"}, step[1])
	}
}

func droppedIdentityIndex(t *testing.T, cluster *pgtest.Cluster) {
	db := newDatabase(t, cluster, "CREATE TABLE t (id int PRIMARY KEY, k text NOT NULL UNIQUE); INSERT INTO t VALUES (1, 'a'); CREATE PUBLICATION keys FOR TABLE t")
	db.needs(15)
	db.exec("CREATE PUBLICATION other FOR TABLE t (id, k)") // which rules out REPLICA IDENTITY FULL
	g := keysOf[string](db, db.connect(db.pool, ""), nil, "k")
	const wayBack = "ALTER TABLE public.t REPLICA IDENTITY DEFAULT"
	mend(db, g.Ready, wayBack)

	var index string
	db.must(db.pool.QueryRow(db.ctx, "SELECT indexrelid::regclass::text FROM pg_index WHERE indisreplident").Scan(&index))
	db.exec(fmt.Sprintf("DROP INDEX %s; %s; UPDATE t SET k = 'b'", index, wayBack))
	db.wantSetupError(g.Sync(db.ctx), "replica identity")
}
