package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

var errPublishedLate = errors.New("a table was published after the slot was made, and this minor version of PostgreSQL " +
	"may not stream it; the feed takes a new slot, which an updated server would not need")

// join queues the table's changes, and then takes a snapshot that has all that
// the queue will lack.
func (t *Table) join(ctx context.Context, s *session, described time.Time) error {
	var earlier []wal.Commit
	t.session = s
	t.ctx, t.fail = context.WithCancelCause(s.ctx)
	t.queue, earlier = s.stream.Subscribe(bindings(t.shapes))

	ctx, release := within(ctx, t.ctx)
	defer release()
	report := func(what string) { guard.ReportWait(ctx, what) }
	now, err := waitUntilVisible(ctx, t.scan.conn, report, func(p wal.Point) bool {
		return !slices.ContainsFunc(earlier, func(c wal.Commit) bool { return !p.Includes(c) })
	})
	if err == nil && described.After(s.began) {
		err = t.waitOutPublishing(ctx, now.Snapshot, report)
	}
	if err == nil && t.shapes[0].Dependent {
		t.scan.skip(now)
	} else if err == nil {
		err = t.scan.begin(ctx, t.shapes[0])
	}
	if err != nil {
		return cmp.Or(context.Cause(t.ctx), err)
	}
	s.prober.add(t)
	return nil
}

func bindings(shapes []*catalog.Shape) (all []wal.Binding) {
	for _, shape := range shapes {
		b := wal.Binding{Relations: make(map[uint32]bool), Columns: shape.Columns, Ignored: shape.Ignored, Dependent: shape.Dependent}
		for _, id := range shape.Relations() {
			b.Relations[id] = true
		}
		all = append(all, b)
	}
	return all
}

// waitOutPublishing waits for the transactions that may span the publishing of a
// table, since only their later rows are streamed. Creating the slot has already
// done so for all that was published before it.
func (t *Table) waitOutPublishing(ctx context.Context, now wal.Snapshot, report func(string)) error {
	afterSlot := func(xid uint32) bool { return !now.EndedBefore(xid, t.session.beforeSlot) }
	for _, shape := range t.shapes {
		if !slices.ContainsFunc(shape.Publishers(), afterSlot) {
			continue
		}
		if t.session.server.MissesLatePublishing() {
			t.session.fail(errPublishedLate)
			return errPublishedLate
		}
		if err := waitForWriters(ctx, t.scan.conn, report, shape.Relations()); err != nil {
			return err
		}
	}
	return nil
}
