package pgfeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// Config names a table's key. Names are exact: they are quoted as identifiers,
// so case matters and a dot is part of the name.
type Config[K comparable] struct {
	// DSN is a pgx connection string for the primary itself, not a pooler.
	DSN string

	// Publication, Table and KeyColumn are required.
	Publication, Table, KeyColumn string

	// Schema is the table's. By default the search path finds it.
	Schema string

	// ParseKey turns a key, as PostgreSQL prints it, into a K. Without it, K is
	// a string type for a text or varchar column, or an integer type for an
	// integer column. With it, you promise that the loader finds a row only by
	// the K that ParseKey gives for that row.
	ParseKey func(text string) (K, error)
}

const (
	applicationName = "cuckoocache"

	// patience is how long the server may take to answer something simple.
	patience = 5 * time.Second
)

// sessionSettings override any that the DSN, role or database has.
var sessionSettings = map[string]string{
	"application_name": applicationName,

	// A scan takes as long as it takes, and the other connection idles meanwhile.
	"statement_timeout":                   "0",
	"idle_in_transaction_session_timeout": "0",
	"lock_timeout":                        "0",
	"idle_session_timeout":                "0",

	// The server drops the slot of a host that vanished within a minute.
	"tcp_keepalives_idle":     "30",
	"tcp_keepalives_interval": "10",
	"tcp_keepalives_count":    "3",

	// While it skips a large transaction of other tables, the server answers
	// only twice in this time. That must be within patience.
	"wal_sender_timeout": "6s",

	"row_security":                  "off",   // fail rather than hide rows
	"synchronous_commit":            "local", // a barrier's commit flushes, and waits for no standby
	"default_transaction_read_only": "off",
	"default_transaction_isolation": "read committed",
}

type source[K comparable] struct {
	connection *pgx.ConnConfig
	target     target
	keys       keyCodec[K]
}

// New returns a Source for the table. It does not connect; the guard or cache
// that is given the Source does, in the background.
func New[K comparable](c Config[K]) (guard.Source[K], error) {
	for _, name := range []struct{ field, value string }{
		{"Publication", c.Publication}, {"Table", c.Table}, {"KeyColumn", c.KeyColumn}, {"Schema", cmp.Or(c.Schema, "default")},
	} {
		const longest = 63 // PostgreSQL cuts a longer name short
		if name.value == "" || len(name.value) > longest || strings.ContainsRune(name.value, 0) {
			return nil, fmt.Errorf("pgfeed: %s is %q, want a name of 1 to %d bytes without NUL", name.field, name.value, longest)
		}
	}
	keys, err := newKeyCodec(c.ParseKey)
	if err != nil {
		return nil, err
	}
	// The pool's parser also accepts a DSN that has pool settings. Its error
	// quotes the DSN, and cannot always tell which part is the password.
	pool, err := pgxpool.ParseConfig(c.DSN)
	if err != nil || c.DSN == "" || swallowedPassword(pool.ConnConfig) {
		return nil, errors.New("pgfeed: DSN is empty or invalid, want a postgres:// URL or keyword=value pairs")
	}
	connection := pool.ConnConfig
	connection.ConnectTimeout = cmp.Or(connection.ConnectTimeout, patience)
	connection.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	delete(connection.RuntimeParams, "replication")
	for name, value := range sessionSettings {
		connection.RuntimeParams[name] = value
	}

	table := pgx.Identifier{c.Schema, c.Table}
	if c.Schema == "" {
		table = table[1:]
	}
	return &source[K]{connection, target{c.Publication, table.Sanitize(), c.KeyColumn}, keys}, nil
}

// swallowedPassword catches "user= password=x", in which the empty value takes
// the next pair as its own, and would show it in errors.
func swallowedPassword(c *pgx.ConnConfig) bool {
	return strings.Contains(fmt.Sprint(c.User, c.Database, c.Host, c.RuntimeParams), "password=")
}

func (s *source[K]) Open(ctx context.Context) (guard.Feed[K], error) {
	f := &feed[K]{source: s}
	if err := f.open(ctx); err != nil {
		f.Close()
		return nil, fmt.Errorf("pgfeed: %w", classify(err))
	}
	return f, nil
}

// target is what a source follows.
type target struct {
	publication string
	table       string // quoted
	column      string
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
