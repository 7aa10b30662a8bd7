package pgfeed

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/session"
)

// Database says how to reach a database's changes.
type Database struct {
	// Pool is the one that the loaders use. The feed opens connections of its own
	// with the pool's settings, dialer and BeforeConnect, and keeps checking that
	// the pool reaches the same server. A standby of that server will do for a
	// cache that has a ReplicaLag.
	Pool *pgxpool.Pool

	// Publication is required, and must have every table that is followed.
	Publication string

	// DSN is a direct way to the primary, for a Pool that goes through a pooler
	// or to a standby, or for loaders that use no pgxpool. It takes the pool's
	// dialer, and its BeforeConnect if both name the same user.
	DSN string
}

// A Conn shares one replication slot and one stream among any number of
// sources. It is safe for concurrent use, and must be closed.
type Conn struct {
	hub *session.Hub
}

// Connect returns a Conn for [Config]. It connects when the first source is
// opened, and again after any failure, so it is a cache's Ready that reports a
// wrong set-up.
func Connect(db Database) (*Conn, error) {
	if db.Pool == nil && db.DSN == "" {
		return nil, errors.New("pgfeed: Pool is nil, want the loaders' pool, or else a DSN")
	}
	dialer, err := db.dialer()
	if err != nil {
		return nil, err
	}
	return &Conn{session.NewHub(dialer, db.Publication)}, nil
}

func (db Database) dialer() (server.Dialer, error) {
	if err := checkName("Publication", db.Publication); err != nil {
		return server.Dialer{}, err
	}
	dialer, err := server.NewDialer(db.Pool, db.DSN)
	return dialer, explain(err)
}

// Close drops the slot and leaves the pool open. Guards that still use the Conn
// stop answering, so their caches load every key.
func (c *Conn) Close() { c.hub.Close() }

func checkName(field, name string) error {
	const longest = 63 // PostgreSQL cuts a longer name short
	if name == "" || len(name) > longest || strings.ContainsRune(name, 0) {
		return fmt.Errorf("pgfeed: %s is %q, want a name of 1 to %d bytes without NUL", field, name, longest)
	}
	return nil
}

// explain prepares an error of an internal package for the user.
func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pgfeed: %w", server.Classify(err))
}
