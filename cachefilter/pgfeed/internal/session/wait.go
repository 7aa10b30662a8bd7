package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// poll calls check until it names nothing to wait for.
func poll(ctx context.Context, report func(string), check func(context.Context) (waitingFor string, err error)) error {
	const firstPause, longestPause, queryPatience = time.Millisecond, 200 * time.Millisecond, time.Minute
	defer report("")
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		query, cancel := context.WithTimeout(ctx, queryPatience)
		what, err := check(query)
		cancel()
		if err != nil || what == "" {
			return err
		}
		if pause > firstPause {
			report(what)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// waitUntilVisible waits for commits that are in the log. That takes
// microseconds, unless one is waiting for a synchronous standby.
func waitUntilVisible(ctx context.Context, conn *pgx.Conn, report func(string), visible func(wal.Point) bool) (now wal.Point, err error) {
	err = poll(ctx, report, func(ctx context.Context) (_ string, err error) {
		if now, err = wal.CurrentPoint(ctx, conn); err != nil || visible(now) {
			return "", err
		}
		return "a commit that a synchronous standby has yet to confirm", nil
	})
	return now, err
}

// waitForWriters waits out the transactions that have written to the relations.
func waitForWriters(ctx context.Context, conn *pgx.Conn, report func(string), relations []uint32) error {
	var xids []uint32
	err := conn.QueryRow(ctx, `
		WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
		SELECT ARRAY(SELECT transactionid::text::oid FROM locks WHERE locktype = 'transactionid' AND virtualtransaction IN (
			SELECT virtualtransaction FROM locks WHERE relation = ANY ($1) AND mode = 'RowExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())))`, relations).Scan(&xids)
	if err != nil || len(xids) == 0 {
		return err
	}
	return poll(ctx, report, func(ctx context.Context) (string, error) {
		var pid int32
		err := conn.QueryRow(ctx, `SELECT coalesce(pid, 0) FROM pg_locks
			WHERE transactionid::text::oid = ANY ($1) AND mode = 'ExclusiveLock' LIMIT 1`, xids).Scan(&pid)
		if errors.Is(err, pgx.ErrNoRows) {
			return "", nil
		}
		return writerName(pid) + ", which may have written to the table before it was published", err
	})
}

func writerName(pid int32) string {
	if pid == 0 {
		return "a prepared transaction (see pg_prepared_xacts)"
	}
	return fmt.Sprintf("the open write transaction of the backend with pid %d", pid)
}
