package server

import (
	"context"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A PoolWatch finds out when the loaders come to read another server or table.
type PoolWatch struct {
	pool   *pgxpool.Pool
	opened int64                   // connections that the pool had opened at the last check
	asked  map[*pgconn.PgConn]bool // since that number last changed
}

// WatchPool returns nil if there is no pool.
func (s *Server) WatchPool() *PoolWatch {
	if s.dialer.pool == nil {
		return nil
	}
	return &PoolWatch{pool: s.dialer.pool, asked: make(map[*pgconn.PgConn]bool)}
}

// Ask returns the answers of the idle connections that it has yet to ask, or else
// of any one. A pool that is busy or failing proves nothing, and gives none.
func (w *PoolWatch) Ask(ctx context.Context, tables []string) []*Loaders {
	conns := w.acquire(ctx)
	answers := make([]*Loaders, len(conns))
	var asking sync.WaitGroup
	for i, conn := range conns {
		w.asked[conn.Conn().PgConn()] = true
		asking.Go(func() {
			defer conn.Release()
			answers[i], _ = askLoaders(ctx, conn.Conn(), tables)
		})
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(l *Loaders) bool { return l == nil })
}

// StartOver has every connection asked again.
func (w *PoolWatch) StartOver() { clear(w.asked) }

func (w *PoolWatch) acquire(ctx context.Context) (conns []*pgxpool.Conn) {
	if w.someUnasked(w.pool.Stat()) {
		for i, conn := range slices.Backward(w.pool.AcquireAllIdle(ctx)) {
			if !w.asked[conn.Conn().PgConn()] || i == 0 && len(conns) == 0 {
				conns = append(conns, conn)
			} else {
				conn.Release()
			}
		}
	}
	if len(conns) == 0 {
		if conn, err := w.pool.Acquire(ctx); err == nil {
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
		w.StartOver()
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
