package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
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
	opened int64                   // connections that the pool had opened at the last check
	asked  map[*pgconn.PgConn]bool // since that number last changed
}

// WatchPool returns nil if there is no pool.
func (s *Server) WatchPool() *PoolWatch {
	if s.loaders == nil {
		return nil
	}
	return &PoolWatch{server: s, asked: make(map[*pgconn.PgConn]bool)}
}

// Check asks the idle connections that it has yet to ask, or else any one. A
// pool that is busy or failing proves nothing, so that is no error.
func (w *PoolWatch) Check(ctx context.Context) error {
	conns := w.acquire(ctx)
	answers := make([]*loaders, len(conns))
	var asking sync.WaitGroup
	for i, conn := range conns {
		w.asked[conn.Conn().PgConn()] = true
		asking.Go(func() { answers[i], _ = askAndRelease(ctx, conn) })
	}
	asking.Wait()
	for _, l := range answers {
		if l != nil && l.identity != w.server.Identity {
			return l.elsewhere()
		}
	}
	return nil
}

func (w *PoolWatch) acquire(ctx context.Context) (conns []*pgxpool.Conn) {
	pool := w.server.dialer.pool
	if w.someUnasked(pool.Stat()) {
		for i, conn := range slices.Backward(pool.AcquireAllIdle(ctx)) {
			if !w.asked[conn.Conn().PgConn()] || i == 0 && len(conns) == 0 {
				conns = append(conns, conn)
			} else {
				conn.Release()
			}
		}
	}
	if len(conns) == 0 {
		if conn, err := pool.Acquire(ctx); err == nil {
			conns = append(conns, conn)
		}
	}
	return conns
}

// someUnasked starts over with each new connection, which also forgets those
// that were hijacked from the pool.
func (w *PoolWatch) someUnasked(pool *pgxpool.Stat) bool {
	if pool.NewConnsCount() != w.opened {
		w.opened = pool.NewConnsCount()
		clear(w.asked)
	}
	for conn := range w.asked {
		select {
		case <-conn.CleanupDone():
			delete(w.asked, conn)
		default:
		}
	}
	return len(w.asked) < int(pool.TotalConns())
}
