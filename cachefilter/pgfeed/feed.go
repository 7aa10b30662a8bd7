package pgfeed

import (
	"context"
	"errors"
	"iter"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/session"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

// A feed gives a followed table's keys their Go type.
type feed[K comparable] struct {
	table   *session.Table
	keys    *keyFormat[K]
	noKeys  bool
	release func()
}

func (f *feed[K]) Hints() guard.Hints {
	return guard.Hints{Keys: f.table.Estimate(), ConcurrentBarriers: true, Origin: f.table.Origin()}
}

var errEnough = errors.New("no more keys are wanted")

func (f *feed[K]) Keys(ctx context.Context) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		if f.noKeys {
			yield(*new(K), guard.ErrNoKeys)
			return
		}
		parser, wanted := f.keys.newParser(f.table.KeyColumns, f.table.Charset), true
		err := f.table.Scan(ctx, func(text wal.Key) error {
			key, ok, err := parser.parse(text)
			if wanted = !ok || yield(key, nil); !wanted {
				return errEnough
			}
			return err
		})
		if err != nil && wanted {
			yield(*new(K), explain(err))
		}
	}
}

func (f *feed[K]) Follow(ctx context.Context, apply func(guard.Change[K])) error {
	parser := f.keys.newParser(f.table.KeyColumns, f.table.Charset)
	return explain(f.table.Follow(ctx, func(t *wal.Transaction) error {
		var keys [wal.Delete + 1][]K
		for op, text := range t.Rows(f.keys.columns()) {
			key, ok, err := parser.parse(text)
			if err != nil {
				return err
			}
			if ok {
				keys[op] = append(keys[op], key)
			}
		}
		apply(guard.Change[K]{Inserted: keys[wal.Insert], Updated: keys[wal.Update], Deleted: keys[wal.Delete], All: t.All})
		return nil
	}))
}

func (f *feed[K]) Barrier(ctx context.Context) error {
	return explain(f.table.Barrier(ctx, guard.BarrierTime(ctx)))
}

func (f *feed[K]) Close() {
	f.table.Close()
	f.release()
}
