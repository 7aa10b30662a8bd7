package pgfeed

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pglogrepl"
)

var errCatalogChanged = errors.New("pgfeed: the table, its partitions or its publication changed")

// barrierQuery returns the position at which the log is being written. Only
// flushed log is streamed, and the end of it may not be flushed for many
// seconds. In that case the query commits an empty message, which flushes it.
const barrierQuery = `
	SELECT written::text
	FROM (SELECT pg_current_wal_insert_lsn() AS written OFFSET 0) AS log
	WHERE CASE WHEN written > pg_current_wal_flush_lsn()
	           THEN pg_logical_emit_message(true, '` + applicationName + `', '') IS NOT NULL
	           ELSE true END`

func (f *feed[K]) Barrier(ctx context.Context) error {
	text, err := ask[string](ctx, f, barrierQuery)
	if err != nil {
		return classify(err)
	}
	written, err := pglogrepl.ParseLSN(text)
	if err != nil {
		return err
	}
	if err := f.checkCatalog(ctx); err != nil {
		return classify(err)
	}
	select {
	case <-f.applied.reach(written):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *feed[K]) checkCatalog(ctx context.Context) error {
	catalog, err := f.catalogDigest(ctx)
	if err == nil && catalog != f.catalog {
		return errCatalogChanged
	}
	return err
}

// A position is the point in the log up to which every commit has been applied.
// One barrier at a time waits for it.
type position struct {
	mu      sync.Mutex
	lsn     pglogrepl.LSN
	goal    pglogrepl.LSN
	reached chan struct{} // nil unless a barrier is waiting
}

func (p *position) reach(goal pglogrepl.LSN) <-chan struct{} {
	reached := make(chan struct{})
	p.mu.Lock()
	p.goal, p.reached = goal, reached
	p.mu.Unlock()
	p.advance(0)
	return reached
}

func (p *position) advance(to pglogrepl.LSN) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lsn = max(p.lsn, to); p.reached != nil && p.lsn >= p.goal {
		close(p.reached)
		p.reached = nil
	}
}

func (p *position) get() pglogrepl.LSN {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lsn
}
