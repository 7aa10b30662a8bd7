package session

import (
	"context"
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

func writerName(pid int32) string {
	if pid == 0 {
		return "a prepared transaction (see pg_prepared_xacts)"
	}
	return fmt.Sprintf("the open write transaction of the backend with pid %d", pid)
}
