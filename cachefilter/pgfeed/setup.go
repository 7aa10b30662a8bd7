package pgfeed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

const oldestVersion = 14_00_00

func setupError(format string, args ...any) error {
	return fmt.Errorf("%w: %w", guard.ErrSetup, fmt.Errorf(format, args...))
}

// classify marks the server's errors that will not pass by themselves.
func classify(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch pgErr.Code {
	case "28000", "28P01", "3D000":
		return setupError("check the DSN's user, password and database, and pg_hba.conf: %w", err)
	case "42501":
		return setupError("the role lacks a right, such as GRANT USAGE ON SCHEMA: %w", err)
	case "53300", "53400":
		if pgErr.Code == "53400" || strings.Contains(pgErr.Message, "max_wal_senders") {
			return setupError("each replica needs a sender and a slot; raise the limits with "+
				"ALTER SYSTEM SET max_wal_senders and ALTER SYSTEM SET max_replication_slots, and restart: %w", err)
		}
	}
	return err
}

// server is what checkServer learns.
type server struct {
	version int
	role    string // quoted
}

func checkServer(ctx context.Context, conn *pgx.Conn) (s server, err error) {
	var walLevel, standbys string
	var standby, mayReplicate bool
	err = conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int, quote_ident(current_user),
		       current_setting('wal_level'), current_setting('synchronous_standby_names'), pg_is_in_recovery(),
		       EXISTS (SELECT FROM pg_roles WHERE rolname = session_user AND (rolsuper OR rolreplication))
		       -- Amazon RDS grants replication through a role.
		       OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'member'))`,
	).Scan(&s.version, &s.role, &walLevel, &standbys, &standby, &mayReplicate)
	switch {
	case err != nil:
	case s.version < oldestVersion:
		err = setupError("the server's version is %d, want PostgreSQL %d or later", s.version, oldestVersion/1_00_00)
	case standby:
		err = setupError("the server is a standby; point the DSN at the primary")
	case walLevel != "logical":
		err = setupError("wal_level is %s; run: ALTER SYSTEM SET wal_level = logical; and restart the server", walLevel)
	case !mayReplicate:
		err = setupError("role %s may not replicate; run: ALTER ROLE %[1]s REPLICATION", s.role)
	case namesTheFeed(standbys):
		err = setupError("synchronous_standby_names (%s) would count the feed, which stores nothing, as a standby; "+
			"name the real ones with ALTER SYSTEM SET synchronous_standby_names", standbys)
	}
	return s, err
}

func namesTheFeed(standbys string) bool {
	names := strings.FieldsFunc(strings.ToLower(standbys), func(r rune) bool { return strings.ContainsRune(`,()" `, r) })
	return slices.Contains(names, "*") || slices.Contains(names, applicationName)
}

func checkPublication(ctx context.Context, conn *pgx.Conn, t target) error {
	var complete bool
	err := conn.QueryRow(ctx,
		`SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname = $1`,
		t.publication).Scan(&complete)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return setupError("there is no publication %s; run: CREATE PUBLICATION %[1]s FOR TABLE %s", quote(t.publication), t.table)
	case err == nil && !complete:
		return setupError("publication %s omits some changes; run: ALTER PUBLICATION %[1]s SET (publish = 'insert, update, delete, truncate')", quote(t.publication))
	}
	return err
}

type column struct {
	typeName, baseType string
	deterministic      bool
}

// checkColumn checks that the role can read every key of the table.
func checkColumn(ctx context.Context, conn *pgx.Conn, t target, s server) (c column, err error) {
	var exists, generated, readable, hidden bool
	err = conn.QueryRow(ctx, `
		SELECT a.attnum IS NOT NULL, coalesce(a.attgenerated <> '', false),
		       coalesce(has_column_privilege(c.oid, a.attnum, 'select'), false), row_security_active(c.oid),
		       coalesce(format_type(a.atttypid, a.atttypmod), ''), coalesce(base.typname, ty.typname, ''),
		       coalesce(co.collisdeterministic, true)
		FROM pg_class c
		LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = $2 AND a.attnum > 0
		LEFT JOIN pg_type ty ON ty.oid = a.atttypid
		LEFT JOIN pg_type base ON base.oid = ty.typbasetype
		LEFT JOIN pg_collation co ON co.oid = a.attcollation
		WHERE c.oid = to_regclass($1)`, t.table, t.column,
	).Scan(&exists, &generated, &readable, &hidden, &c.typeName, &c.baseType, &c.deterministic)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		err = setupError("there is no table %s; names are exact, and a schema goes in Schema; CREATE TABLE %[1]s, or correct Table", t.table)
	case err != nil:
	case !exists:
		err = setupError("table %s has no column %s; names are exact; correct KeyColumn, or ALTER TABLE %[1]s ADD COLUMN %[2]s", t.table, quote(t.column))
	case generated:
		err = setupError("column %s is generated, so it is not replicated; run: ALTER TABLE %s ALTER COLUMN %[1]s DROP EXPRESSION", quote(t.column), t.table)
	case !readable:
		err = setupError("role %s may not read the key; run: GRANT SELECT (%s) ON %s TO %[1]s", s.role, quote(t.column), t.table)
	case hidden:
		err = setupError("row-level security hides rows of %s from role %s; run: ALTER ROLE %[2]s BYPASSRLS", t.table, s.role)
	}
	return c, err
}
