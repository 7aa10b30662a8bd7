package session

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

const (
	// flushDelay is how long a barrier waits for others to flush the log.
	flushDelay = time.Millisecond

	// After a wait in vain, barriers do without it for this long.
	eagerPeriod = 50 * time.Millisecond

	// Writes keep to one in each writeInterval, apart from a burst.
	writeInterval = 500 * time.Microsecond
	writeBurst    = 10
)

// A flusher has the log flushed for barriers, by writing an empty message to it.
// Only flushed log is streamed, and the server may take 600 ms to flush an
// asynchronous commit, and many seconds for an open transaction.
type flusher struct {
	write string // an SQL expression

	flushedTo  wal.LSN
	eagerUntil time.Time
	paidUntil  time.Time // a leaky bucket: it is empty at this time
}

func newFlusher(version int) flusher {
	if version >= 17_00_00 {
		return flusher{write: "pg_logical_emit_message(false, '" + server.ApplicationName + "', '', flush => true)"}
	}
	// Only a commit makes an older server flush.
	return flusher{write: "pg_logical_emit_message(true, '" + server.ApplicationName + "', '')"}
}

// eager reports whether a probe should flush in its own statement.
func (f *flusher) eager() bool {
	now := time.Now()
	return now.Before(f.eagerUntil) && f.paidUntil.Sub(now) < (writeBurst-1)*writeInterval
}

// wrote records a write that covers the log up to lsn.
func (f *flusher) wrote(lsn wal.LSN) {
	f.flushedTo = lsn
	f.paidUntil = time.Now().Add(max(time.Until(f.paidUntil), 0) + writeInterval)
}

// flush serves a barrier that has waited for goal. A write covers all marks so
// far, up to latest, so if this one is needed the bucket has had flushDelay to drain.
func (f *flusher) flush(ctx context.Context, c *control, goal, latest wal.LSN) error {
	if goal <= max(f.flushedTo, c.stream.Received.Level()) {
		return nil
	}
	return c.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		result, err := conn.Exec(ctx, "SELECT "+f.write+" WHERE pg_current_wal_flush_lsn() - '0/0' < $1::int8", int64(goal))
		if result.RowsAffected() > 0 && err == nil {
			f.wrote(latest)
			f.eagerUntil = time.Now().Add(eagerPeriod)
		}
		return err
	})
}
