package postgres

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
)

const maxLag = 500 * time.Millisecond

// A replica is what one process of a service holds.
type replica struct {
	*world
	name     string
	eventual bool
	pool     *pgxpool.Pool
	cache    *cachefilter.Cache[string, item]
	synced   atomic.Pointer[time.Time] // when the last Sync that succeeded began

	found, denied atomic.Int64
}

func (w *world) newReplica(name string, config cachefilter.Config[string, item]) *replica {
	r := &replica{world: w, name: name, eventual: config.EventualAbsent, pool: w.newPool()}
	r.synced.Store(new(time.Time))
	conn, err := pgfeed.Connect(pgfeed.Database{Pool: r.pool, Publication: "keys"})
	w.must(err)
	w.t.Cleanup(conn.Close)

	config.Source, err = pgfeed.New(pgfeed.Config[string]{Conn: conn, Schema: "app", Table: "items", KeyColumn: "key"})
	w.must(err)
	config.MaxCost, config.MaxLag, config.LoadMany = 10_000, maxLag, r.load
	config.Logger = slog.New(slog.NewTextHandler(w.t.Output(), nil)).With("replica", name)
	r.cache, err = cachefilter.New(config)
	w.must(err)
	w.t.Cleanup(r.cache.Close)
	return r
}

func (r *replica) load(ctx context.Context, keys []string) (map[string]item, error) {
	rows, _ := r.pool.Query(ctx, "SELECT key, version, label::text::int, side, edition FROM app.items WHERE key = ANY($1)", keys)
	items, err := pgx.CollectRows(rows, pgx.RowToStructByPos[item])
	byKey := make(map[string]item)
	for _, it := range items {
		byKey[it.Key] = it
	}
	// A slow reply, so that changes and other callers arrive during the load.
	if len(keys[0])%2 == 0 || len(items) == 0 {
		time.Sleep(time.Millisecond)
	}
	return byKey, err
}

// sync waits until the replica has caught up, and from then on holds it to that.
func (r *replica) sync() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	began := time.Now()
	err := r.cache.Sync(ctx)
	for ; err != nil && ctx.Err() == nil; err = r.cache.Sync(ctx) {
		time.Sleep(10 * time.Millisecond) // a server in transition can look wrongly set up
	}
	r.must(err)
	r.synced.Store(&began)
}

// read asks for keys and judges the answers. With own set, the replica has just
// been told of a change to each. A read may fail, but it may not lie.
func (r *replica) read(own bool, keys ...string) {
	began := time.Now()
	since := began.Add(-maxLag)
	if synced := *r.synced.Load(); synced.After(since) {
		since = synced
	}
	a := answer{rowSince: since, absentSince: began, schemaSince: since}
	if own {
		a.rowSince = began
	} else if r.eventual {
		a.absentSince = since
	}

	items, err := r.get(keys)
	if err != nil {
		return
	}
	for _, a.key = range keys {
		if a.item = items[a.key]; a.item.Version == absent {
			r.denied.Add(1)
		} else {
			r.found.Add(1)
		}
		if err := r.oracle.check(a); err != nil {
			r.failf("replica %s, key %q: %v; %+v", r.name, a.key, err, r.cache.Stats().Guard)
		}
	}
}

func (r *replica) get(keys []string) (map[string]item, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if len(keys) != 1 {
		return r.cache.GetOrLoadMany(ctx, keys)
	}
	it, err := r.cache.GetOrLoad(ctx, keys[0])
	if errors.Is(err, cachefilter.ErrNotFound) {
		return nil, nil
	}
	return map[string]item{keys[0]: it}, err
}
