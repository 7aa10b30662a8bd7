package server

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// ErrReplaced means that a new connection did not reach the same run of the same server.
var ErrReplaced = errors.New("the server was restarted or replaced")

const (
	throughPooler = "the connection leads to a pooler such as PgBouncer, which cannot carry the feed; " +
		"give the primary's own address in DSN, and keep the pooler for the loaders' Pool"
	raiseLimits = "raise the limits with ALTER SYSTEM SET max_wal_senders and ALTER SYSTEM SET max_replication_slots " +
		"and restart the server, or let the caches of a process share one pgfeed.Connect"
)

// Errorf returns an error that only an operator can mend. By convention,
// statements that mend it come last, after "; run: ". They must never lose data
// or make a write fail: where that is not certain, the advice is in words.
func Errorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", guard.ErrSetup, fmt.Errorf(format, args...))
}

// Classify marks the server's errors that will not pass by themselves.
func Classify(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || errors.Is(err, guard.ErrSetup) {
		return err
	}
	switch code := pgErr.Code; {
	case code == "28000", code == "28P01", code == "3D000":
		return Errorf("check the user, password and database, and pg_hba.conf: %w", err)
	case code == "42501":
		return Errorf("the role lacks a right, such as GRANT USAGE ON SCHEMA: %w", err)
	case code == "08P01" && strings.Contains(pgErr.Message, "startup parameter"):
		return Errorf(throughPooler+": %w", err)
	case code == "53400", code == "53300" && strings.Contains(pgErr.Message, "max_wal_senders"):
		return Errorf("no WAL sender or slot is free; "+raiseLimits+": %w", err)
	}
	return err
}
