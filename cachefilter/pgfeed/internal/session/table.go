package session

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// A Table is one scan of a table's keys, and the transactions after it.
type Table struct {
	// KeyColumns are those of the first target. The Table fails if they change.
	KeyColumns []catalog.Column

	// Charset converts keys to the loaders' encoding, unless it is nil.
	Charset server.Charset

	replicaLag time.Duration
	schemas    map[string]uint32 // where the loaders found the tables with bare names

	session *session
	ctx     context.Context // its cause is why the table cannot be followed
	fail    context.CancelCauseFunc

	shapes []*catalog.Shape // the prober's, once it has the table
	scan   scan
	queue  *wal.Subscription

	mark   atomic.Pointer[mark]
	marked wal.Watermark[time.Duration] // when that mark began
}

// Estimate returns about how many rows the scan will read.
func (t *Table) Estimate() int { return t.scan.estimate }

// Origin names the history that the table is read from. Copies of a server share
// its system and timeline until one is promoted, so it also names the server's run.
func (t *Table) Origin() string {
	s := t.session
	return fmt.Sprintf("postgresql/%s/%d/%s", s.history.System, s.history.Timeline, s.server.Identity)
}

// Scan calls each with every key in the snapshot, until it fails. It runs once.
func (t *Table) Scan(ctx context.Context, each func(wal.Key) error) error {
	if t.scan.conn == nil {
		return errors.New("the keys were read before")
	}
	ctx, release := within(ctx, t.ctx)
	defer release()
	return t.scan.run(ctx, each)
}

func (t *Table) setMark(m *mark) {
	if t.ctx.Err() == nil {
		t.mark.Store(m)
		t.marked.Raise(m.began)
	}
}

// Follow calls apply for each transaction after the snapshot, until either fails.
func (t *Table) Follow(ctx context.Context, apply func(*wal.Transaction) error) error {
	ctx, release := within(ctx, t.ctx)
	defer release()
	for ctx.Err() == nil {
		next, err := t.queue.Next(ctx)
		if err == nil {
			err = t.deliver(ctx, next, apply)
		}
		if err != nil {
			t.fail(err)
			return err
		}
		t.queue.Done()
	}
	return context.Cause(ctx)
}

func (t *Table) deliver(ctx context.Context, next *wal.Transaction, apply func(*wal.Transaction) error) error {
	if !next.IsNotice() && t.scan.point.Includes(next.Commit) {
		return nil
	}
	if next.Err != nil {
		return next.Err
	}
	// A commit can be streamed before loaders see it. The mark also shows that no
	// row came unstreamed before it, whose deletion would take another's fingerprint.
	for !next.IsNotice() {
		seen := t.marked.Level()
		if m := t.mark.Load(); m != nil && m.Includes(next.Commit) {
			break
		}
		t.session.prober.soon.raise()
		if err := t.marked.Wait(ctx, seen+1); err != nil {
			return err
		}
	}
	return apply(next)
}

// Barrier returns once Follow has applied all that was committed before since.
// Calls may overlap.
func (t *Table) Barrier(ctx context.Context, since time.Time) error {
	ctx, release := within(ctx, t.ctx)
	defer release()
	prober, received := t.session.prober, &t.session.stream.Received

	// On a coarse clock, a mark that began at since may have begun before it.
	goal := max(since.Sub(epoch), 0) + 1
	if marked := t.marked.Level(); marked == 0 {
		prober.want(elapsed() + 1) // earlier marks did not cover this table
	} else if marked < goal {
		prober.want(goal)
	} else {
		prober.passed.raise()
	}
	if err := t.marked.Wait(ctx, goal); err != nil {
		return err
	}

	m := t.mark.Load()
	if m.LSN > max(m.flushed, received.Level()) {
		defer time.AfterFunc(flushDelay, func() { prober.wantFlush(m.LSN) }).Stop()
	}
	if err := received.Wait(ctx, m.LSN); err != nil {
		return err
	}

	due, blocked := t.queue.Due(m.Point, m.flushed)
	if blocked {
		prober.want(elapsed())
	}
	if err := t.queue.WaitDone(ctx, due); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// Close leaves the session, which runs on.
func (t *Table) Close() {
	t.scan.close()
	if t.session != nil {
		t.fail(errors.New("the feed is closed"))
		t.session.prober.remove(t)
		t.session.stream.Unsubscribe(t.queue)
	}
}
