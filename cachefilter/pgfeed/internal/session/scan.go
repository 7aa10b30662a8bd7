package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// A scan may wait for the disk between two rows.
const scanPatience = time.Minute

var errScanStalled = errors.New("the scan has stalled")

// A scan reads a table's keys in one snapshot, on a connection of its own.
type scan struct {
	conn    *pgx.Conn // nil once it is over
	release func()    // gives up its turn

	query         string
	serverHangsUp bool
	point         wal.Point
	estimate      int
}

func (s *scan) begin(ctx context.Context, shape *catalog.Shape) (err error) {
	ctx, cancel := context.WithTimeout(ctx, scanPatience)
	defer cancel()
	if shape.Dependent { // nobody needs its keys
		defer s.close()
		s.point, err = wal.CurrentPoint(ctx, s.conn)
		return err
	}
	s.query = "SELECT " + catalog.QuoteAll(shape.Columns) + " FROM " + shape.Name()
	// A table that stays locked must not keep others from their turns. Parallel
	// workers would only copy rows to the one process that sends them.
	_, err = s.conn.Exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
		SET LOCAL lock_timeout = '5s'; SET LOCAL max_parallel_workers_per_gather = 0; SET search_path = `+server.SearchPath)
	if err == nil {
		err = s.conn.QueryRow(ctx, "SELECT current_setting('tcp_user_timeout') <> '0'").Scan(&s.serverHangsUp)
	}
	if err == nil {
		s.point, err = wal.CurrentPoint(ctx, s.conn)
	}
	if err == nil {
		s.estimate, err = shape.Estimate(ctx, s.conn)
	}
	return err
}

// script returns the statements of the scan, and how long their first row may take.
//
// A process that stops reading must not keep the table locked. So they end the
// transaction themselves, and over TCP the server hangs up on such a process. Where
// it cannot, as on a Unix socket, it sets all keys aside before it sends any.
func (s *scan) script() (_ string, patience time.Duration) {
	if s.serverHangsUp {
		return s.query + "; COMMIT", scanPatience
	}
	return "DECLARE keys NO SCROLL CURSOR WITH HOLD FOR " + s.query + "; COMMIT; FETCH ALL keys", time.Hour
}

func (s *scan) run(ctx context.Context, each func(wal.Key) error) error {
	defer s.close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	script, patience := s.script()
	watchdog := time.AfterFunc(patience, func() { cancel(errScanStalled) })
	defer watchdog.Stop()

	// In text format, as the stream has it.
	results := s.conn.PgConn().Exec(ctx, script)
	for ctx.Err() == nil && results.NextResult() {
		rows := results.ResultReader()
		for n := 0; rows.NextRow(); n++ {
			if n%1024 == 0 {
				watchdog.Reset(scanPatience)
			}
			if key := wal.Key(rows.Values()); !key.HasNull() {
				if err := each(key); err != nil {
					cancel(err)
					break
				}
			}
		}
	}
	err := results.Close()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.query, err)
	}
	return nil
}

func (s *scan) close() {
	if s.conn != nil {
		server.HangUp(s.conn.PgConn())
	}
	if s.release != nil {
		s.release()
	}
	s.conn, s.release = nil, nil
}
