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
func waitUntilVisible(ctx context.Context, conn *pgx.Conn, report func(string), visible func(wal.Point) bool) error {
	return poll(ctx, report, func(ctx context.Context) (string, error) {
		if now, err := wal.CurrentPoint(ctx, conn); err != nil || visible(now) {
			return "", err
		}
		return "a commit that a synchronous standby has yet to confirm", nil
	})
}

// waitForWriters waits out the database's open transactions that have written anything.
func waitForWriters(ctx context.Context, conn *pgx.Conn, report func(string)) error {
	var xids []uint32
	err := conn.QueryRow(ctx, `
		SELECT ARRAY(SELECT transactionid::text::oid FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
		             WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND coalesce(datname = current_database(), true))`).Scan(&xids)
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
		return writerName(pid) + ", which was open when the table was published or its partitions or key type changed", err
	})
}

func writerName(pid int32) string {
	if pid == 0 {
		return "a prepared transaction (see pg_prepared_xacts)"
	}
	return fmt.Sprintf("the open write transaction of the backend with pid %d", pid)
}
