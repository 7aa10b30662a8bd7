package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

var errSlotTooOld = errors.New("the publishing of a table, its partitions or its key's labels changed after the slot was made; the feed takes a new slot")

// join queues the table's changes, and then takes a snapshot that has all that
// the queue will lack.
func (t *Table) join(ctx context.Context, s *session) error {
	if !s.isNewerThan(t.shapes) {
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

// isNewerThan reports whether the slot was made after every change to what steers
// the stream for these tables. Only then is the stream sure to obey them: making a
// slot waits for each transaction that spans such a change or is still making it,
// and a new sender remembers nothing.
func (s *session) isNewerThan(shapes []*catalog.Shape) bool {
	for _, shape := range shapes {
		for _, stamp := range shape.Stamps() {
			if !s.stamps[stamp] {
				return false
			}
		}
	}
	return true
}
