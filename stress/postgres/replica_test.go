package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

const (
	maxLag       = 500 * time.Millisecond
	standbyDelay = 50 * time.Millisecond
	replicaLag   = 250 * time.Millisecond
)

type (
	feedConfig  = pgfeed.Config[string]
	cacheConfig = cachefilter.Config[string, item]
)

func (w *world) startProcesses() {
	w.first = w.newProcess(w.dsn("postgres"), "")
	// Its loaders and its feed have different roles, and so different search paths.
	w.second = w.newProcess(w.dsn("app")+"&search_path=$user,public", w.dsn("postgres"))
	w.ofStandby = w.newProcess(pgtest.DSN(w.delayed.Addr, "postgres", database), w.dsn("postgres"))
}

func (w *world) startReplicas() {
	plain := feedConfig{Schema: "app"}
	w.first.newReplica("exact", plain, cacheConfig{NegativeTTL: time.Hour})
	w.first.newReplica("audited", plain, cacheConfig{Audit: 0.02, MaxBatch: 8})
	w.first.newReplica("of lists", feedConfig{Schema: "app", InvalidateOnly: true}, cacheConfig{NegativeTTL: time.Hour})
	w.writtenThrough = w.first.newReplica("written through", plain, cacheConfig{})

	w.second.newReplica("eventual", feedConfig{}, cacheConfig{NegativeTTL: time.Hour, EventualAbsent: true})
	w.joined = w.second.newReplica("joined", feedConfig{Also: []pgfeed.Dependent{{Table: "rates", AnyRow: true}}}, cacheConfig{})
	if w.fullIdentity {
		w.second.newReplica("by digest", feedConfig{KeyColumn: "digest"}, cacheConfig{})
		w.ignoring = w.second.newReplica("ignoring", feedConfig{IgnoreColumns: []string{"touched"}}, cacheConfig{})
	}

	w.ofStandby.newReplica("of a standby", plain, cacheConfig{NegativeTTL: time.Hour, ReplicaLag: replicaLag})
}

// A process has a pool for its loaders, and one stream for its replicas.
type process struct {
	*world
	pool *pgxpool.Pool
	conn *pgfeed.Conn
}

func (w *world) newProcess(poolDSN, feedDSN string) process {
	pool := w.newPool(poolDSN)
	conn, err := pgfeed.Connect(pgfeed.Database{Pool: pool, DSN: feedDSN, Publication: "keys"})
	w.must(err)
	w.t.Cleanup(conn.Close)
	return process{w, pool, conn}
}

// A replica is one cache of the table.
type replica struct {
	process
	name   string
	feed   feedConfig
	config cacheConfig
	mirror *mirror
	cache  *cachefilter.Cache[string, item]
	synced atomic.Pointer[time.Time] // when a Sync that succeeded began

	setting sync.Mutex
	setLate map[string]bool // keys for which Set came too late to be held to any promise

	found, denied atomic.Uint64
}

func (p process) newReplica(name string, feed feedConfig, config cacheConfig) *replica {
	r := &replica{process: p, name: name, feed: feed, config: config, setLate: make(map[string]bool)}
	r.synced.Store(new(time.Time))
	feed.Conn, feed.Table, feed.KeyColumn = p.conn, "items", cmp.Or(feed.KeyColumn, "key")
	source, err := pgfeed.New(feed)
	p.must(err)
	r.mirror = &mirror{Source: source, failf: r.failf}

	config.Source, config.MaxCost, config.MaxLag, config.LoadMany = r.mirror, 10_000, maxLag, r.load
	config.Logger = slog.New(slog.NewTextHandler(p.t.Output(), nil)).With("replica", name)
	r.cache, err = cachefilter.New(config)
	p.must(err)
	p.t.Cleanup(r.cache.Close)
	p.replicas = append(p.replicas, r)
	return r
}

func (r *replica) failf(format string, args ...any) {
	r.world.failf("replica %q: %s", r.name, fmt.Sprintf(format, args...))
}

func (r *replica) load(ctx context.Context, keys []string) (map[string]item, error) {
	if err := r.checkStandby(ctx); err != nil {
		return nil, err
	}
	rows, _ := r.pool.Query(ctx, "SELECT key, "+rowVersion+", rate, label::text::int, side, edition FROM app.items, app.rates WHERE key = ANY($1)", keys)
	items, err := pgx.CollectRows(rows, pgx.RowToStructByPos[item])
	byKey := make(map[string]item)
	for _, key := range keys {
		if err == nil && r.isList(key) {
			byKey[key] = item{Key: key}
		}
	}
	for _, it := range items {
		byKey[it.Key] = it
	}
	// A slow reply, so that changes and other callers arrive during the load.
	if len(keys[0])%2 == 0 || len(items) == 0 {
		time.Sleep(time.Millisecond)
	}
	return byKey, err
}

// isList reports whether the loader returns an empty value for key if it has no row.
func (r *replica) isList(key string) bool { return r.feed.InvalidateOnly && key[len(key)-1]%2 == 0 }

// checkStandby fails a load while an event, or a busy machine, keeps the standby
// further behind than the cache was promised.
func (r *replica) checkStandby(ctx context.Context) error {
	if r.config.ReplicaLag == 0 {
		return nil
	}
	began, replayed := time.Now(), time.Time{}
	err := r.pool.QueryRow(ctx, "SELECT pg_last_xact_replay_timestamp()").Scan(&replayed)
	if err == nil && began.Sub(replayed) > r.config.ReplicaLag {
		err = errors.New("the standby is too far behind")
	}
	return err
}
