package server

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// Loaders is what a connection of the application's pool sees. Asking one takes
// in all that its hooks, its role and a pooler have set.
type Loaders struct {
	// Schemas has the id of the schema in which they find each table that was
	// asked for by its bare name, if they find it.
	Schemas map[string]uint32

	// Path holds the names of all schemas that they search, among other text.
	Path string

	identity, database string
	encoding           string

	standby bool
	history History // of a standby
}

func askPool(ctx context.Context, pool *pgxpool.Pool, tables []string) (*Loaders, error) {
	slow := time.AfterFunc(100*time.Millisecond, func() { guard.ReportWait(ctx, "a connection from Pool") })
	conn, err := pool.Acquire(ctx)
	if !slow.Stop() {
		guard.ReportWait(ctx, "")
	}
	if err != nil {
		return nil, fmt.Errorf("asking Pool for its server: %w", err)
	}
	defer conn.Release()
	return askLoaders(ctx, conn.Conn(), tables)
}

const loadersQuery = "SELECT " + identity + ", " + databaseID + `, pg_is_in_recovery(), pg_client_encoding(),
	current_setting('search_path') || ',' || current_user,
	array_to_string(ARRAY(SELECT (SELECT relnamespace FROM pg_class WHERE oid = to_regclass(quote_ident(name)))
	                      FROM unnest($1::text[]) WITH ORDINALITY AS names (name, position) ORDER BY position), ' ', 'none')`

// Each of these timelines may be behind the one that a standby replays, but none is ahead of its primary's.
const standbyQuery = `SELECT system_identifier, greatest(timeline_id, min_recovery_end_timeline, (SELECT received_tli FROM pg_stat_wal_receiver))
	FROM pg_control_system(), pg_control_checkpoint(), pg_control_recovery()`

// askLoaders prepares no statement, which a pooler may not support, and bypasses the pool's tracer.
func askLoaders(ctx context.Context, conn *pgx.Conn, tables []string) (*Loaders, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	names, err := conn.TypeMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, tables, nil)
	if err != nil {
		return nil, err
	}
	result := conn.PgConn().ExecParams(ctx, loadersQuery, [][]byte{names}, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, fmt.Errorf("asking the loaders' server: %w", result.Err)
	}
	row := result.Rows[0]
	l := &Loaders{
		identity: string(row[0]), database: string(row[1]), standby: string(row[2]) == "t", encoding: string(row[3]),
		Path: string(row[4]), Schemas: make(map[string]uint32),
	}
	for i, schema := range strings.Fields(string(row[5])) {
		if id, err := strconv.ParseUint(schema, 10, 32); err == nil {
			l.Schemas[tables[i]] = uint32(id)
		}
	}
	if l.standby {
		row, err := Row(ctx, conn.PgConn(), standbyQuery)
		if err != nil {
			return nil, fmt.Errorf("asking the loaders' standby: %w", err)
		}
		l.history.System = row[0]
		l.history.Timeline, _ = strconv.Atoi(row[1])
	}
	return l, nil
}

var errElsewhere = Errorf("Pool reaches another server or database than the feed does; " +
	"after a switchover this passes, and otherwise DSN must name the same one, or the primary of that standby")

// CheckServer checks that the loaders read the primary that writes history, or a standby of it.
func (l *Loaders) CheckServer(primary Facts, history History) error {
	follows := l.standby && l.database == primary.database && l.history.System == history.System && l.history.Timeline <= history.Timeline
	if l.identity != primary.Identity && !follows {
		return errElsewhere
	}
	return nil
}

// CheckLag refuses a standby, unless the cache allows for its lag.
func (l *Loaders) CheckLag(replicaLag time.Duration) error {
	if l.standby && replicaLag == 0 {
		return Errorf("Pool reaches a standby, which may lack a change that the feed has reported; " +
			"let the loaders read the primary, or set the cache's ReplicaLag to the furthest that the standby may fall behind")
	}
	return nil
}
