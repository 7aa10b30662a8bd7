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

	// flushDelay is how long a barrier waits for others to flush the log. As each
	// write serves all earlier marks, it is also the least time between writes.
	flushDelay = time.Millisecond

	housekeepingInterval = time.Second
)

var errReadOnly = errors.New("the server has become read-only, as a former primary does in a switchover")

// epoch turns times into numbers for watermarks.
var epoch = time.Now()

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

	wanted wal.Watermark[time.Duration] // a mark must begin at or after this
	urgent signal                       // wanted has risen
	soon   signal                       // a transaction is waiting to be visible
	flush  signal
	passed signal // a mark was taken for a barrier

	mu     sync.Mutex
	tables []*Table // replaced, never changed in place

	// For the prober's goroutine:
	last      mark
	snapshot  string // last's
	busy      bool   // it differed from the one before
	readOnly  *bool
	flushedTo wal.LSN
	review    review
	queries   queries
}

type queries struct{ point, pointAndDigest, flush string }

func newProber(c *control, reader catalog.Reader) *prober {
	const point = "SELECT " + wal.PointColumns + `, (pg_current_wal_flush_lsn() - '0/0')::int8,
		current_setting('synchronous_standby_names'), ` + server.ReadOnly + ", "
	// Before version 17, only a commit makes the server flush.
	message := "true, '" + server.ApplicationName + "', ''"
	if reader.Version >= 17_00_00 {
		message = "false, '" + server.ApplicationName + "', '', flush => true"
	}
	return &prober{
		control: c, reader: reader,
		urgent: newSignal(), soon: newSignal(), flush: newSignal(), passed: newSignal(),
		queries: queries{
			point:          point + "0",
			pointAndDigest: point + reader.Digest(),
			flush:          "SELECT pg_logical_emit_message(" + message + ") WHERE pg_current_wal_flush_lsn() - '0/0' < $1::int8",
		},
	}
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
			rested.Reset(max(visibilityInterval, 4*(time.Since(epoch)-p.last.began)))
			soon = nil
		case <-rested.C:
			soon = p.soon
		case <-p.flush:
			err = p.flushLog(ctx)
		case <-housekeeping.C:
			if p.control.stream.Confirm(p.last.Point) && time.Since(epoch)-p.last.began > housekeepingInterval {
				p.soon.raise()
			}
			err = p.control.checkSilence(ctx)
		}
	}
	return err
}

// probe takes a mark, and gives it to each table whose keys it can vouch for.
func (p *prober) probe(ctx context.Context) error {
	p.soon.clear()
	m := mark{began: time.Since(epoch)}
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

// A reading is the row that a probe returns.
type reading struct {
	snapshot         string
	written, flushed int64
	standbys         string
	readOnly         bool
	digest           int64
}

func (p *prober) read(ctx context.Context, r *reading, withDigest bool) error {
	query, args := p.queries.point, []any(nil)
	if withDigest {
		query, args = p.queries.pointAndDigest, p.review.args
	}
	err := p.control.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, query, args...).Scan(&r.snapshot, &r.written, &r.flushed, &r.standbys, &r.readOnly, &r.digest)
	})
	if err != nil {
		return err
	}
	// A role may be read-only from the start.
	if p.readOnly != nil && !*p.readOnly && r.readOnly {
		return errReadOnly
	}
	p.readOnly = new(r.readOnly)
	return server.CheckStandbyNames(r.standbys)
}

// flushLog has the log flushed up to the last mark, since only flushed log is
// streamed. After an asynchronous commit that can otherwise take 600 ms, and
// within an open transaction many seconds.
func (p *prober) flushLog(ctx context.Context) error {
	if p.last.LSN <= max(p.flushedTo, p.control.stream.Received.Level()) {
		return nil
	}
	p.flushedTo = p.last.LSN
	return p.control.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, p.queries.flush, int64(p.last.LSN))
		return err
	})
}
