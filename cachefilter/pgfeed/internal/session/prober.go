package session

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

const (
	// visibilityInterval is the least time between probes that no barrier waits
	// for. Under load it lets one probe serve many transactions.
	visibilityInterval = 5 * time.Millisecond

	housekeepingInterval = time.Second
)

var errReadOnly = errors.New("the server has become read-only, as a former primary does in a switchover")

// epoch turns times into numbers for watermarks.
var epoch = time.Now()

// elapsed is a variable so that a test can make the clock coarse.
var elapsed = func() time.Duration { return time.Since(epoch) }

// A mark is the result of a probe: a point at which the tables still had their shapes.
type mark struct {
	wal.Point
	began   time.Duration // since epoch; the point has every commit before it
	flushed wal.LSN       // how much of the log was on disk
}

// A prober takes marks for all the tables of a session, one at a time, so that
// all who ask while a probe is under way share the next.
type prober struct {
	control *control
	reader  catalog.Reader

	wanted    wal.Watermark[time.Duration] // a mark must begin at or after this
	flushGoal wal.Watermark[wal.LSN]
	urgent    signal // wanted has risen
	soon      signal // a transaction is waiting to be visible
	flush     signal // a barrier has waited for flushDelay
	passed    signal // a mark was taken for a barrier

	mu     sync.Mutex
	tables []*Table // replaced, never changed in place

	// For the prober's goroutine:
	last      mark
	snapshot  string // last's
	busy      bool   // it differed from the one before
	readOnly  bool   // the server was, when last asked
	flusher   flusher
	review    review
	busyQuery string
}

func newProber(c *control, reader catalog.Reader) *prober {
	p := &prober{
		control: c, reader: reader, readOnly: c.server.ReadOnly, flusher: newFlusher(reader.Version),
		urgent: newSignal(), soon: newSignal(), passed: newSignal(), flush: newSignal(),
	}
	p.busyQuery = probeColumns + reader.Digest() + `,
		CASE WHEN $8 AND pg_current_snapshot()::text <> $9 AND pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()
		     THEN ` + p.flusher.write + ` IS NOT NULL ELSE false END`
	return p
}

func (p *prober) add(t *Table) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tables = append(slices.Clone(p.tables), t)
}

func (p *prober) remove(t *Table) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tables = slices.DeleteFunc(slices.Clone(p.tables), func(other *Table) bool { return other == t })
}

func (p *prober) currentTables() []*Table {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tables
}

// want asks for a mark that begins no earlier than since.
func (p *prober) want(since time.Duration) {
	p.wanted.Raise(since)
	p.urgent.raise()
}

// wantFlush asks for the log to be flushed up to lsn.
func (p *prober) wantFlush(lsn wal.LSN) {
	p.flushGoal.Raise(lsn)
	p.flush.raise()
}

func (p *prober) run(ctx context.Context) (err error) {
	housekeeping := time.NewTicker(housekeepingInterval)
	defer housekeeping.Stop()
	rested := time.NewTimer(0)
	defer rested.Stop()
	for soon := p.soon; err == nil; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.urgent:
			if p.wanted.Level() > p.last.began {
				err = p.probe(ctx)
			}
			p.passed.raise()
		case <-soon:
			p.busy = true
			err = p.probe(ctx)
			// With very many tables, it still leaves the connection mostly idle.
			rested.Reset(max(visibilityInterval, 4*(elapsed()-p.last.began)))
			soon = nil
		case <-rested.C:
			soon = p.soon
		case <-p.flush:
			err = p.flusher.flush(ctx, p.control, p.flushGoal.Level(), p.last.LSN)
		case <-housekeeping.C:
			stream := p.control.stream
			unconfirmed, unacknowledged := stream.Confirm(p.last.Point), stream.Acknowledged.Level() < stream.Received.Level()
			if (unconfirmed || unacknowledged) && elapsed()-p.last.began > housekeepingInterval {
				p.soon.raise()
			}
			err = p.control.checkSilence(ctx)
		}
	}
	return err
}

// probe takes a mark, and gives it to each table whose keys it can vouch for.
func (p *prober) probe(ctx context.Context) error {
	for elapsed() < p.wanted.Level() {
		time.Sleep(time.Microsecond) // until a coarse clock ticks
	}
	p.soon.clear()
	m := mark{began: elapsed()}
	tables := p.currentTables()
	p.review.cover(tables)

	var r reading
	for withDigest := p.busy || !p.review.settled; ; withDigest = true {
		if err := p.read(ctx, &r, withDigest); err != nil {
			return err
		}
		// An unchanged snapshot means that nothing has committed. Then the catalog is
		// as it was, and what the log has gained need not be flushed or waited for.
		if p.busy = r.snapshot != p.snapshot; !p.busy && p.review.settled {
			m.Point, m.flushed = p.last.Point, wal.LSN(r.flushed)
			break
		}
		if !withDigest {
			continue
		}
		if err := p.review.check(ctx, p, r.digest); err != nil {
			return err
		}
		if p.review.settled {
			snapshot, err := wal.ParseSnapshot(r.snapshot)
			if err != nil {
				return err
			}
			m.Point, m.flushed = wal.Point{Snapshot: snapshot, LSN: wal.LSN(r.written)}, wal.LSN(r.flushed)
			break
		}
	}
	p.last, p.snapshot = m, r.snapshot
	for _, t := range tables {
		t.setMark(&m)
	}
	return nil
}

// probeColumns start a probe's statement. That for a busy server adds the
// catalog's digest, and whether it wrote to the log.
const probeColumns = "SELECT " + wal.PointColumns + `, (pg_current_wal_flush_lsn() - '0/0')::int8,
	current_setting('synchronous_standby_names'), ` + server.ReadOnly + ", "

// A reading is the row that a probe returns.
type reading struct {
	snapshot         string
	written, flushed int64
	standbys         string
	readOnly         bool
	digest           int64
	wrote            bool
}

func (p *prober) read(ctx context.Context, r *reading, withDigest bool) error {
	query, args := probeColumns+"0, false", []any(nil)
	if withDigest {
		forBarrier := p.wanted.Level() > p.last.began
		query, args = p.busyQuery, slices.Concat(p.review.args, []any{forBarrier && p.flusher.eager(), p.snapshot})
	}
	received := p.control.stream.Received.Level()
	err := p.control.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, query, args...).Scan(&r.snapshot, &r.written, &r.flushed, &r.standbys, &r.readOnly, &r.digest, &r.wrote)
	})
	if err != nil {
		return err
	}
	if r.wrote {
		p.flusher.wrote(wal.LSN(r.written))
	}
	if !p.readOnly && r.readOnly {
		return errReadOnly
	}
	p.readOnly = r.readOnly
	if err := server.CheckStandbyNames(r.standbys); err != nil {
		return err
	}
	// Only now is it certain that no commit up to there takes the feed's word for a standby's.
	p.control.stream.Acknowledged.Raise(received)
	return nil
}
