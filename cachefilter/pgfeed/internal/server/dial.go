// Package server opens the feed's connections, and checks that they lead to the
// primary that the loaders read, and that it can be followed.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// ApplicationName marks the feed's connections, slots and messages.
	ApplicationName = "cuckoocache"

	// Patience is how long the server may take to answer something simple.
	Patience = 5 * time.Second

	// ClosePatience is how long it may take to close a connection.
	ClosePatience = time.Second
)

// settings override any that the DSN, role or database has. They are sent as
// start-up options, since a SET would stay behind on a pooler's connection.
var settings = map[string]string{
	"cuckoocache.direct": "on", // shows that no pooler dropped these

	// A scan, or the wait for a slot, takes as long as it takes.
	"statement_timeout":                   "0",
	"idle_in_transaction_session_timeout": "0",
	"lock_timeout":                        "0",

	// The server drops the slot of a host that vanished within a minute.
	"tcp_keepalives_idle":     "30",
	"tcp_keepalives_interval": "10",
	"tcp_keepalives_count":    "3",
	"wal_sender_timeout":      "30s",

	// These shape the text of a value, so a key keeps its spelling, and two values
	// that differ never look alike.
	"datestyle":             "ISO",
	"intervalstyle":         "postgres",
	"timezone":              "UTC",
	"extra_float_digits":    "3",
	"bytea_output":          "hex",
	"lc_monetary":           "C",
	"quote_all_identifiers": "off",

	"row_security":                  "off",   // fail rather than hide rows
	"synchronous_commit":            "local", // a barrier's commit flushes, and waits for no standby
	"default_transaction_isolation": `read\ committed`,
	"plan_cache_mode":               "force_generic_plan",
	"jit":                           "off",
}

// A Dialer knows the ways to the database. Either may be missing.
type Dialer struct {
	pool *pgxpool.Pool
	dsn  string
}

// NewDialer does not connect.
func NewDialer(pool *pgxpool.Pool, dsn string) (Dialer, error) {
	if pool == nil || dsn != "" {
		if _, err := parseDSN(dsn); err != nil {
			return Dialer{}, err
		}
	}
	return Dialer{pool, dsn}, nil
}

func parseDSN(dsn string) (*pgx.ConnConfig, error) {
	// The pool's parser also accepts a DSN that has pool settings. Its error
	// quotes the DSN, and cannot always tell which part is the password.
	pool, err := pgxpool.ParseConfig(dsn)
	if err != nil || dsn == "" || swallowedPassword(pool.ConnConfig) {
		return nil, errors.New("DSN is empty or invalid, want a postgres:// URL or keyword=value pairs")
	}
	return pool.ConnConfig, nil
}

// swallowedPassword catches "user= password=x", in which the empty value takes
// the next pair as its own, and would show it in errors.
func swallowedPassword(c *pgx.ConnConfig) bool {
	return strings.Contains(fmt.Sprint(c.User, c.Database, c.Host, c.RuntimeParams), "password=")
}

// config is made anew for each connection, so that it has current credentials.
func (d Dialer) config(ctx context.Context) (*pgx.ConnConfig, error) {
	if d.pool == nil {
		config, err := parseDSN(d.dsn)
		if err != nil {
			return nil, err
		}
		sessionAttrs := config.ValidateConnect
		config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
			if sessionAttrs != nil {
				if err := sessionAttrs(ctx, conn); err != nil {
					return err
				}
			}
			return refuseFormerPrimary(ctx, conn)
		}
		return config, nil
	}
	pool := d.pool.Config()
	if d.dsn == "" {
		return pool.ConnConfig, beforeConnect(ctx, pool, pool.ConnConfig)
	}
	config, err := parseDSN(d.dsn)
	if err != nil {
		return nil, err
	}
	config.DialFunc, config.LookupFunc = pool.ConnConfig.DialFunc, pool.ConnConfig.LookupFunc
	if config.User != pool.ConnConfig.User {
		return config, nil // the pool's credentials are of no use
	}
	host, port := config.Host, config.Port
	err = beforeConnect(ctx, pool, config)
	config.Host, config.Port = host, port
	return config, err
}

func beforeConnect(ctx context.Context, pool *pgxpool.Config, config *pgx.ConnConfig) error {
	if pool.BeforeConnect == nil {
		return nil
	}
	return pool.BeforeConnect(ctx, config)
}

// A Server is one run of one primary. All of its connections reach that run.
type Server struct {
	Facts
	dialer  Dialer
	loaders *loaders // nil without a pool
}

// Dial finds the primary, checks it, and returns a first connection to it.
func (d Dialer) Dial(ctx context.Context) (_ *Server, _ *pgx.Conn, err error) {
	s := &Server{dialer: d}
	if d.pool != nil {
		if s.loaders, err = askLoaders(ctx, d.pool); err != nil {
			return nil, nil, err
		}
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	if s.Facts, err = s.check(ctx, conn); err != nil {
		HangUp(conn.PgConn())
		return nil, nil, err
	}
	return s, conn, nil
}

// Connect returns another connection.
func (s *Server) Connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, s.verify(ctx, conn.PgConn())
}

// ConnectReplication returns a connection that takes one of the WAL senders.
func (s *Server) ConnectReplication(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.config(ctx)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, err
	}
	if err := s.prepare(ctx, conn); err != nil {
		return nil, err
	}
	return conn, s.verify(ctx, conn)
}

func (s *Server) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := s.config(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := s.prepare(ctx, conn.PgConn()); err != nil || s.loaders == nil {
		return conn, err
	}
	return conn, hangUpOnError(ctx, conn.PgConn(), func(ctx context.Context) error {
		_, err := conn.Exec(ctx, "SELECT set_config('search_path', $1, false)", s.loaders.searchPath)
		return err
	})
}

func (s *Server) config(ctx context.Context) (*pgx.ConnConfig, error) {
	config, err := s.dialer.config(ctx)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, Patience)
	config.DefaultQueryExecMode, config.StatementCacheCapacity = pgx.QueryExecModeCacheStatement, 32
	config.Tracer = nil // these are not the application's queries

	params := config.RuntimeParams
	maps.DeleteFunc(params, func(name, _ string) bool { return name == "replication" || settings[strings.ToLower(name)] != "" })
	for name, value := range settings {
		params["options"] += " -c " + name + "=" + value
	}
	params["application_name"] = ApplicationName
	if s.loaders != nil {
		params["client_encoding"] = s.loaders.encoding
	}
	return config, nil
}

// prepare turns off the timeouts whose names older servers refuse at start-up.
func (s *Server) prepare(ctx context.Context, conn *pgconn.PgConn) error {
	return hangUpOnError(ctx, conn, func(ctx context.Context) error {
		row, err := Row(ctx, conn, `SELECT current_setting('cuckoocache.direct', true)`)
		if err != nil {
			return err
		}
		if row[0] != "on" {
			return Errorf(throughPooler)
		}
		return conn.Exec(ctx, `SELECT set_config(name, '0', false)
			FROM unnest('{idle_session_timeout, transaction_timeout}'::text[]) AS name
			WHERE current_setting(name, true) IS NOT NULL`).Close()
	})
}

func (s *Server) verify(ctx context.Context, conn *pgconn.PgConn) error {
	return hangUpOnError(ctx, conn, func(ctx context.Context) error {
		row, err := Row(ctx, conn, "SELECT "+identity)
		if err == nil && row[0] != s.Identity {
			err = ErrReplaced
		}
		return err
	})
}

func hangUpOnError(ctx context.Context, conn *pgconn.PgConn, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	err := step(ctx)
	if err != nil {
		HangUp(conn)
	}
	return err
}

// HangUp closes a connection, and waits for the server to close its end. By
// then it has dropped the connection's slot.
func HangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), ClosePatience)
	defer cancel()
	socket := conn.Conn()
	if !conn.IsClosed() {
		_ = socket.SetDeadline(time.Now().Add(ClosePatience))
		conn.Frontend().Send(&pgproto3.Terminate{})
		if conn.Frontend().Flush() == nil {
			_, _ = io.Copy(io.Discard, socket)
		}
		_ = conn.Close(ctx)
	}
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
		_ = socket.Close()
	}
}

// Row returns the first row of a query as text. It uses the simple protocol,
// which poolers and replication connections both accept.
func Row(ctx context.Context, conn *pgconn.PgConn, query string) (row []string, err error) {
	results, err := conn.Exec(ctx, query).ReadAll()
	if err != nil {
		return nil, err
	}
	for _, value := range results[0].Rows[0] {
		row = append(row, string(value))
	}
	return row, nil
}

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }
