package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

const database = "shop"

var settings = []string{
	"logical_decoding_work_mem=64kB", // the least, so that a large transaction is cheap to make
	"max_prepared_transactions=10",
	"wal_retrieve_retry_interval=20ms",
	// Only a commit that asks for it waits for this standby, which never comes.
	"synchronous_standby_names=missing", "synchronous_commit=local",
}

// A layout is how the table is made and published.
type layout struct {
	partitioned, fullIdentity, bySchema, viaRoot bool
}

// layoutOf tries every layout in 16 rounds. The first allows every event and replica.
func layoutOf(round int) layout {
	return layout{partitioned: round&1 == 0, fullIdentity: round&2 == 0, bySchema: round&4 == 0, viaRoot: round&8 != 0}
}

// The database is LATIN1 and its clients speak UTF-8, so the keys need converting.
// Schema app is published, and attic is not.
const schema = `
	CREATE SCHEMA app;
	CREATE SCHEMA attic;
	CREATE SEQUENCE ids;
	CREATE TYPE label AS ENUM ('0');
	CREATE TABLE app.items (
		key text PRIMARY KEY,
		digest bytea, -- the key again
		version int NOT NULL DEFAULT 1, note text, blank text, filled text DEFAULT '', -- see rowVersion
		label label DEFAULT enum_first(NULL::label),
		side int DEFAULT 0, other_side int DEFAULT 1,
		edition int DEFAULT 0,
		touched int NOT NULL DEFAULT 0) %s;
	ALTER TABLE app.items ALTER note SET STORAGE EXTERNAL;
	CREATE TABLE app.rates (id int PRIMARY KEY, rate int);
	INSERT INTO app.rates VALUES (1, 0);

	-- No cache follows these.
	CREATE SEQUENCE file_ids;
	CREATE TABLE app.files (id int PRIMARY KEY, body text);
	ALTER TABLE app.files ALTER body SET STORAGE EXTERNAL;
	CREATE TABLE attic.files (LIKE app.files INCLUDING ALL);
	CREATE TABLE app.nothing ();
	CREATE TABLE public.items (key text PRIMARY KEY);

	CREATE PROCEDURE await_senders() LANGUAGE plpgsql AS $$
	DECLARE written pg_lsn = pg_current_wal_insert_lsn();
	BEGIN
		FOR attempt IN 1..200 LOOP
			PERFORM pg_sleep(0.005), pg_stat_clear_snapshot();
			EXIT WHEN NOT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming'
				AND sent_lsn < least(written, pg_current_wal_flush_lsn() - 8192)); -- a flush may end inside a record
		END LOOP;
	END $$;

	-- A search path of $user, public takes this role to app.items, and any other to public.items.
	CREATE ROLE app LOGIN PASSWORD '` + pgtest.Password + `' IN ROLE pg_read_all_data`

func (w *world) startServers() {
	w.primary = pgtest.New(w.t, settings...)
	w.must(w.primary.Exec("CREATE DATABASE " + database + " ENCODING 'LATIN1' TEMPLATE template0"))
	w.bySchema = w.bySchema && query[int](w, w.primary, "SELECT current_setting('server_version_num')::int")[0] >= 15_00_00
	if w.partitioned {
		w.exec(fmt.Sprintf(schema, "PARTITION BY RANGE (key)"))
		w.exec("CREATE TABLE attic.early PARTITION OF app.items FOR VALUES FROM (MINVALUE) TO ('Z')")
		w.setIdentity("attic.early")
	} else {
		w.exec(fmt.Sprintf(schema, ""))
	}
	w.setIdentity("app.items")
	w.exec(fmt.Sprintf("CREATE PUBLICATION keys FOR TABLE public.items WITH (publish_via_partition_root = %t)", w.viaRoot))
	w.exec("ALTER PUBLICATION keys ADD " + w.published())

	w.standby = pgtest.ForTest(w.t, w.primary.Standby)
	// It follows the standby, and so stays in line through a switchover.
	w.delayed = pgtest.ForTest(w.t, func() (*pgtest.Cluster, error) { return w.standby.DelayedStandby(standbyDelay) })
}

func (w *world) setIdentity(table string) {
	if w.fullIdentity {
		w.exec("ALTER TABLE " + table + " REPLICA IDENTITY FULL")
	}
}

// published names schema app's tables, as ALTER PUBLICATION wants them.
func (w *world) published() string {
	if w.bySchema {
		return "TABLES IN SCHEMA app"
	}
	return "TABLE app.items, app.rates, app.files, app.nothing"
}

// dsn leads to whichever server takes writes.
func (w *world) dsn(role string) string {
	return pgtest.FailoverDSN(role, database, w.primary.Addr, w.standby.Addr)
}

func (w *world) newPool(dsn string) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), dsn+"&client_encoding=UTF8")
	w.must(err)
	w.t.Cleanup(pool.Close)
	w.pools = append(w.pools, pool)
	return pool
}

// exec runs SQL on the primary, as one transaction.
func (w *world) exec(sql string) {
	w.t.Helper()
	w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

func query[T any](w *world, server *pgtest.Cluster, sql string) (column []T) {
	w.t.Helper()
	w.connect(server, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql)
		column, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	return column
}

// await waits until a condition in SQL holds.
func (w *world) await(server *pgtest.Cluster, condition string) {
	w.t.Helper()
	w.connect(server, func(ctx context.Context, conn *pgx.Conn) error {
		for holds := false; !holds; time.Sleep(2 * time.Millisecond) {
			if err := conn.QueryRow(ctx, "SELECT "+condition).Scan(&holds); err != nil {
				return fmt.Errorf("waiting for %s: %w", condition, err)
			}
		}
		return nil
	})
}

// connect uses a new connection, which no earlier event can have killed.
func (w *world) connect(server *pgtest.Cluster, use func(context.Context, *pgx.Conn) error) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, pgtest.DSN(server.Addr, "postgres", database)+"&client_encoding=UTF8&default_query_exec_mode=exec")
	w.must(err)
	defer conn.Close(ctx) //nolint:errcheck // its work is done
	w.must(use(ctx, conn))
}
