package session

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
)

// A review finds the changes that are not streamed. Every probe of a busy server
// brings one digest for all tables; only when that moves is each described anew.
type review struct {
	tables []*Table
	args   []any // of the digest

	settled bool // the tables were described after digest was read
	digest  int64
}

func (r *review) cover(tables []*Table) {
	if r.args == nil || !slices.Equal(tables, r.tables) {
		r.tables, r.settled = tables, false
		r.args = r.watch()
	}
}

func (r *review) watch() []any {
	var w catalog.Watch
	for _, t := range r.tables {
		for _, shape := range t.shapes {
			w.Add(shape)
		}
	}
	return w.Args()
}

// check tells each table what has changed. It leaves r unsettled if the digest
// must now cover other rows, such as those of a new column's type.
func (r *review) check(ctx context.Context, p *prober, digest int64) error {
	if r.settled && digest == r.digest {
		return nil
	}
	for _, t := range r.tables {
		err := p.control.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			err := compare(ctx, conn, p.reader, t)
			if err != nil && conn.IsClosed() {
				return err
			}
			if err != nil {
				t.fail(err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	args := r.watch()
	r.settled, r.digest, r.args = reflect.DeepEqual(args, r.args), digest, args
	return nil
}

func compare(ctx context.Context, conn *pgx.Conn, reader catalog.Reader, t *Table) error {
	for i, shape := range t.shapes {
		now, err := reader.Describe(ctx, conn, shape.Target)
		if err != nil {
			return err
		}
		switch shape.Compare(now) {
		case catalog.Keys:
			return fmt.Errorf("table %s, its key, its partitions or its publication changed", shape.Name())
		case catalog.Values:
			t.queue.NoticeAll()
			t.shapes[i] = now
		}
	}
	return nil
}
