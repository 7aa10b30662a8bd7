package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// loaders is what a connection of the application's pool sees. Asking one takes
// in all that its hooks, its role and a pooler have set.
type loaders struct {
	identity             string
	standby              bool
	encoding, searchPath string
}

func askLoaders(ctx context.Context, pool *pgxpool.Pool) (*loaders, error) {
	slow := time.AfterFunc(100*time.Millisecond, func() { guard.ReportWait(ctx, "a connection from Pool") })
	conn, err := pool.Acquire(ctx)
	if !slow.Stop() {
		guard.ReportWait(ctx, "")
	}
	if err != nil {
		return nil, fmt.Errorf("asking Pool for its server: %w", err)
	}
	return askAndRelease(ctx, conn)
}

func askAndRelease(ctx context.Context, conn *pgxpool.Conn) (*loaders, error) {
	defer conn.Release()
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	row, err := Row(ctx, conn.Conn().PgConn(), "SELECT "+identity+
		", pg_is_in_recovery(), pg_client_encoding(), current_setting('search_path'), quote_ident(current_user)")
	if err != nil {
		return nil, fmt.Errorf("asking Pool for its server: %w", err)
	}
	return &loaders{row[0], row[1] == "t", row[2], strings.ReplaceAll(row[3], `"$user"`, row[4])}, nil
}

func (l *loaders) elsewhere() error {
	if l.standby {
		return Errorf("Pool reaches a standby, which may lack a change that the feed has reported; the loaders must read the primary")
	}
	return Errorf("Pool reaches another server or database than the feed does; after a switchover this passes, and otherwise DSN must name the same one")
}

// A PoolWatch finds out when the loaders come to read another server.
type PoolWatch struct {
	server *Server
	opened int64 // connections that the pool had opened at the last check
}

// WatchPool returns nil if there is no pool.
func (s *Server) WatchPool() *PoolWatch {
	if s.loaders == nil {
		return nil
	}
	return &PoolWatch{server: s}
}

// Check asks one connection of the pool, or all idle ones if some are new. A
// pool that is busy or failing proves nothing, so that is no error.
func (w *PoolWatch) Check(ctx context.Context) (err error) {
	pool := w.server.dialer.pool
	var conns []*pgxpool.Conn
	if opened := pool.Stat().NewConnsCount(); opened != w.opened {
		conns, w.opened = pool.AcquireAllIdle(ctx), opened
	}
	if len(conns) == 0 {
		if conn, err := pool.Acquire(ctx); err == nil {
			conns = append(conns, conn)
		}
	}
	answers := make(chan *loaders)
	for _, conn := range conns {
		go func() {
			l, _ := askAndRelease(ctx, conn)
			answers <- l
		}()
	}
	for range conns {
		if l := <-answers; l != nil && l.identity != w.server.Identity {
			err = l.elsewhere()
		}
	}
	return err
}
