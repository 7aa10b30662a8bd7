package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// reconnectPatience is how long a session outlives its control connection.
// Meanwhile no barrier passes, so leases lapse, but nothing needs a new scan.
const reconnectPatience = 30 * time.Second

// control is the connection for questions about the stream and the catalog.
type control struct {
	server *server.Server
	stream *wal.Stream
	conn   *pgx.Conn // nil after a failure
}

// do runs ask, and again on a new connection if it fails.
func (c *control) do(ctx context.Context, ask func(context.Context, *pgx.Conn) error) error {
	for began, pause := time.Now(), time.Duration(0); ; pause = min(2*pause+10*time.Millisecond, time.Second) {
		err := server.Classify(c.try(ctx, ask))
		if err == nil {
			return nil
		}
		c.close()
		hopeless := errors.Is(err, guard.ErrSetup) || errors.Is(err, server.ErrReplaced) || c.stream.Silence() >= server.Patience
		if hopeless || time.Since(began) > reconnectPatience {
			return fmt.Errorf("the control connection failed: %w", err)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (c *control) try(ctx context.Context, ask func(context.Context, *pgx.Conn) error) error {
	if c.conn == nil {
		conn, err := c.server.Connect(ctx)
		if err != nil {
			return err
		}
		c.conn = conn
	}
	ctx, cancel := context.WithTimeout(ctx, server.Patience)
	defer cancel()
	return ask(ctx, c.conn)
}

func (c *control) close() {
	if c.conn != nil {
		server.HangUp(c.conn.PgConn())
		c.conn = nil
	}
}

// checkSilence tells a broken connection from a sender that is too busy to
// answer, as it is while it reads through the rewrite of a large table.
func (c *control) checkSilence(ctx context.Context) error {
	if c.stream.Silence() < server.Patience {
		return nil
	}
	var busy bool
	err := c.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `
			SELECT EXISTS (SELECT FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
			               WHERE slot_name = $1 AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity'))`,
			c.stream.Slot()).Scan(&busy)
	})
	if err == nil && !busy && c.stream.Silence() >= server.Patience {
		return errors.New("the replication connection is silent")
	}
	return err
}
