package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

var errSlotTooOld = errors.New("the publishing of a table changed in a way that a running stream may not obey; the feed takes a new slot")

// join queues the table's changes, and then takes a snapshot that has all that
// the queue will lack.
func (t *Table) join(ctx context.Context, s *session) error {
	if !s.canStream(t.shapes) {
		return errSlotTooOld
	}
	var earlier []wal.Commit
	t.session = s
	t.ctx, t.fail = context.WithCancelCause(s.ctx)
	t.queue, earlier = s.stream.Subscribe(bindings(t.shapes))

	ctx, release := within(ctx, t.ctx)
	defer release()
	report := func(what string) { guard.ReportWait(ctx, what) }
	err := waitUntilVisible(ctx, t.scan.conn, report, func(p wal.Point) bool {
		return !slices.ContainsFunc(earlier, func(c wal.Commit) bool { return !p.Includes(c) })
	})
	if err == nil {
		err = t.settle(ctx, report)
	}
	if err == nil {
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
		b := wal.Binding{
			Relations: make(map[uint32]bool), Ancestors: shape.Ancestors(),
			Columns: shape.Columns, Ignored: shape.Ignored, Dependent: shape.Dependent,
		}
		for _, id := range shape.Relations() {
			b.Relations[id] = true
		}
		all = append(all, b)
	}
	return all
}

// canStream reports whether the slot was made after each change that a running stream
// may never obey. A new slot rescans every table, so other changes are only waited out.
func (s *session) canStream(shapes []*catalog.Shape) bool {
	risky := (*catalog.Shape).Moves
	if s.server.MissesLatePublishing() {
		risky = (*catalog.Shape).Stamps
	}
	return !slices.ContainsFunc(shapes, func(shape *catalog.Shape) bool { return !s.beforeSlot.hasAll(risky(shape)) })
}

// settle waits for every open write transaction if a catalog row that steers the
// stream has changed. That covers each transaction that spans the change, and one
// that is still making it. Creating the slot did the same for all earlier changes.
func (t *Table) settle(ctx context.Context, report func(string)) error {
	var stamps []catalog.Stamp
	for _, shape := range t.shapes {
		stamps = append(stamps, shape.Stamps()...)
	}
	if t.session.settled.hasAll(stamps) {
		return nil
	}
	if err := waitForWriters(ctx, t.scan.conn, report); err != nil {
		return err
	}
	t.session.settled.add(stamps)
	return nil
}

type stampSet struct{ stamps sync.Map }

func (s *stampSet) add(stamps []catalog.Stamp) {
	for _, stamp := range stamps {
		s.stamps.Store(stamp, nil)
	}
}

func (s *stampSet) hasAll(stamps []catalog.Stamp) bool {
	return !slices.ContainsFunc(stamps, func(stamp catalog.Stamp) bool {
		_, ok := s.stamps.Load(stamp)
		return !ok
	})
}
