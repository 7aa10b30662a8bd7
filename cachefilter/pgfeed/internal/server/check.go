package server

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const oldestVersion = 14_00_00

// identity tells one database on one run of one server from all others. A
// standby shares the system identifier, but not the microsecond of its start.
const identity = `extract(epoch FROM pg_postmaster_start_time()) || '/' || ` + databaseID

const databaseID = `(SELECT oid::text FROM pg_database WHERE datname = current_database())`

// A History is a line of log that a primary writes and its standbys replay.
type History struct {
	System   string // set by initdb, and kept by every copy
	Timeline int    // rises when a standby is promoted
}

// HistoryOf asks a replication connection.
func HistoryOf(ctx context.Context, conn *pgconn.PgConn) (History, error) {
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	return History{system.SystemID, int(system.Timeline)}, err
}

// Facts are what Dial learned of a server.
type Facts struct {
	Identity string
	Version  int    // as in 15_00_04
	Role     string // quoted
	ReadOnly bool   // as the feed's own role may be

	Encodings Encodings
	Charset   Charset // converts keys for the loaders, unless it is nil

	database string // its id
}

// MissesLatePublishing reports whether a running stream can lose a table's rows
// for good, if a write to it was open when it was published. That was fixed in
// the releases of May 2025.
func (f Facts) MissesLatePublishing() bool {
	fixed := map[int]int{14: 18, 15: 13, 16: 9, 17: 5}
	return f.Version%1_00_00 < fixed[f.Version/1_00_00]
}

func (s *Server) check(ctx context.Context, conn *pgx.Conn) (f Facts, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var encoding, walLevel, standbys string
	var standby, mayReplicate, rds, encodingChosen bool
	err = conn.QueryRow(ctx, `
		SELECT `+identity+`, `+databaseID+`,
		       current_setting('server_version_num')::int, quote_ident(session_user), getdatabaseencoding(),
		       current_setting('wal_level'), current_setting('synchronous_standby_names'), pg_is_in_recovery(),
		       EXISTS (SELECT FROM pg_roles WHERE rolname = session_user AND (rolsuper OR rolreplication)
		                                       OR rolname = 'rds_replication' AND pg_has_role(oid, 'member')),
		       to_regrole('rds_replication') IS NOT NULL,
		       (SELECT source = 'client' FROM pg_settings WHERE name = 'client_encoding'), `+ReadOnly,
	).Scan(&f.Identity, &f.database, &f.Version, &f.Role, &encoding, &walLevel, &standbys, &standby, &mayReplicate, &rds, &encodingChosen, &f.ReadOnly)
	f.Encodings = newEncodings(encoding, s.Loaders.encoding, encodingChosen || s.dialer.pool != nil)
	switch {
	case err != nil:
		return f, err
	case f.Version < oldestVersion:
		return f, Errorf("the server's version is %d, want PostgreSQL %d or later", f.Version, oldestVersion/1_00_00)
	case standby:
		return f, Errorf(isStandby)
	case !s.Loaders.standby && s.Loaders.identity != f.Identity:
		return f, errElsewhere
	case walLevel != "logical":
		return f, Errorf("wal_level is %s; run: ALTER SYSTEM SET wal_level = logical; and restart the server", walLevel)
	case !mayReplicate && rds:
		return f, Errorf("role %s may not replicate; run: GRANT rds_replication TO %[1]s", f.Role)
	case !mayReplicate:
		return f, Errorf("role %s may not replicate; run: ALTER ROLE %[1]s REPLICATION", f.Role)
	}
	return f, CheckStandbyNames(standbys)
}

const isStandby = "the server is a standby; give the primary's address in DSN, and if the loaders read the standby, set the cache's ReplicaLag"

// refuseFormerPrimary passes over a host that takes no writes, unless only the
// feed's own role or connection is read-only. Without the loaders' pool to ask,
// that is the one sign that another server has taken over.
func refuseFormerPrimary(ctx context.Context, conn *pgconn.PgConn) error {
	row, err := Row(ctx, conn, `SELECT pg_is_in_recovery(), setting = 'on' AND source IN ('configuration file', 'command line', 'global', 'database')
		FROM pg_settings WHERE name = 'default_transaction_read_only'`)
	switch {
	case err != nil:
		return err
	case row[0] == "t":
		return Errorf(isStandby)
	case row[1] == "t":
		return Errorf("the server is read-only, as a former primary is after a switchover; " +
			"connect to the primary, or give pgfeed.Connect the loaders' Pool, which shows what they read")
	}
	return nil
}

// ReadOnly is an SQL expression for whether a new session would be read-only.
const ReadOnly = `(current_setting('transaction_read_only')::bool OR EXISTS (
	SELECT FROM pg_db_role_setting WHERE setrole = 0 AND setconfig::text ~* 'default_transaction_read_only=(on|t|y|1)'
	AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))))`

// CheckStandbyNames checks the setting synchronous_standby_names.
func CheckStandbyNames(setting string) error {
	names := strings.FieldsFunc(strings.ToLower(setting), func(r rune) bool { return strings.ContainsRune(`,()" `, r) })
	if slices.Contains(names, "*") || slices.Contains(names, ApplicationName) {
		return Errorf("synchronous_standby_names (%s) would count the feed, which stores nothing, as a standby; "+
			"list the real ones by name", setting)
	}
	return nil
}

// CheckSpare checks that a WAL sender and a slot stay free for a standby, once
// the feed has taken so many more of each.
func CheckSpare(ctx context.Context, conn *pgx.Conn, taking int) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var senders, maxSenders, slots, maxSlots int
	err := conn.QueryRow(ctx, `
		SELECT (SELECT count(*) FROM pg_stat_replication), current_setting('max_wal_senders')::int,
		       (SELECT count(*) FROM pg_replication_slots), current_setting('max_replication_slots')::int`,
	).Scan(&senders, &maxSenders, &slots, &maxSlots)
	if err == nil && (senders+taking >= maxSenders || slots+taking >= maxSlots) {
		return Errorf("%d of %d WAL senders and %d of %d slots are in use, and the feed leaves one of each free for a standby; "+raiseLimits,
			senders, maxSenders, slots, maxSlots)
	}
	return err
}
