// Package server opens the feed's connections, and checks that they lead to the
// primary that the loaders read, and that it can be followed.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// ApplicationName marks the feed's connections, slots and messages.
	ApplicationName = "cuckoocache"

	// SearchPath is that of the stream and of scans. It shapes the text of a regclass.
	SearchPath = "pg_catalog"

	// Patience is how long the server may take to answer something simple.
	Patience = 5 * time.Second

	// ClosePatience is how long it may take to close a connection.
	ClosePatience = time.Second

	// PausePatience is how long the server waits for a process that has stopped,
	// while that holds a lock or a snapshot.
	PausePatience = 10 * time.Second
)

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
	Loaders *Loaders // without a pool, what the feed's own first connection saw
	dialer  Dialer
}

// Dial finds the primary, checks it, and returns a first connection to it. It
// also asks where the loaders find the tables of these names.
func (d Dialer) Dial(ctx context.Context, tables []string) (_ *Server, _ *pgx.Conn, err error) {
	s := &Server{dialer: d}
	if d.pool != nil {
		if s.Loaders, err = askPool(ctx, d.pool, tables); err != nil {
			return nil, nil, err
		}
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := s.learn(ctx, conn, tables); err != nil {
		HangUp(conn.PgConn())
		return nil, nil, err
	}
	return s, conn, nil
}

func (s *Server) learn(ctx context.Context, conn *pgx.Conn, tables []string) (err error) {
	if s.Loaders == nil {
		if s.Loaders, err = askLoaders(ctx, conn, tables); err != nil {
			return err
		}
	}
	if s.Facts, err = s.check(ctx, conn); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // a charset takes 128 queries
	defer cancel()
	if _, err := conn.Exec(ctx, "SELECT set_config('client_encoding', $1, false)", s.Encodings.Feed); err != nil {
		return err
	}
	s.Charset, err = s.Encodings.charset(ctx, conn)
	return err
}

// Same reports whether both are one run of one server, read in the same way.
func (s *Server) Same(other *Server) bool {
	return s.Identity == other.Identity && s.Encodings == other.Encodings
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
	config.RuntimeParams["search_path"] = SearchPath
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, err
	}
	// Between its creation and its stream, a slot holds back the log.
	if err := prepare(ctx, conn, PausePatience); err != nil {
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
	return conn, prepare(ctx, conn.PgConn(), 0)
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
	if s.Encodings.Feed != "" {
		params["client_encoding"] = s.Encodings.Feed
	}
	return config, nil
}

// prepare sets the timeouts whose names older servers refuse at start-up.
func prepare(ctx context.Context, conn *pgconn.PgConn, idleTimeout time.Duration) error {
	return hangUpOnError(ctx, conn, func(ctx context.Context) error {
		row, err := Row(ctx, conn, `SELECT current_setting('cuckoocache.direct', true)`)
		if err != nil {
			return err
		}
		if row[0] != "on" {
			return Errorf(throughPooler)
		}
		return conn.Exec(ctx, fmt.Sprintf(`SELECT set_config(name, value, false)
			FROM (VALUES ('idle_session_timeout', '%d'), ('transaction_timeout', '0')) AS settings (name, value)
			WHERE current_setting(name, true) IS NOT NULL`, idleTimeout.Milliseconds())).Close()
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
