package stress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

const (
	originKeys    = 4 * largeEntries
	originHotKeys = 24
	originWriters = 2
)

var errOriginDown = errors.New("the origin is down")

// A revision is one version of a key, as it was read once from the origin.
type revision struct {
	key     int
	version int64
	seen    atomic.Pointer[time.Time] // if it was stored, then by this time
	exits   atomic.Int32
}

// isGap reports whether a key does not exist at that version.
func isGap(version int64) bool { return version%4 == 3 }

// An origin is the store behind a cache. Its loaders are slow, fail and hang.
type origin struct {
	t      *testing.T
	config cachefilter.Config[int, *revision]
	cache  *cachefilter.Cache[int, *revision]

	// A writer raises a key's version, tells the cache, and then raises its
	// floor. A call that begins after that must get no lower version.
	versions, floors [originKeys]atomic.Int64

	calls, running                     atomic.Int64
	bulkLoads, timeouts, cancellations *atomic.Int64
	sharedBatches                      *atomic.Int64
}

// loneCaller is the context key that marks a call for one key.
type loneCaller struct{}

func newOrigin(t *testing.T, config cachefilter.Config[int, *revision], g goals) *origin {
	o := &origin{t: t, bulkLoads: g.counter("LoadMany of several keys"), timeouts: g.counter("a timeout"), cancellations: g.counter("a cancellation")}
	if config.MaxBatch > 0 {
		o.sharedBatches = g.counter("a batch that a lone caller shares")
	}
	config.MaxLoads, config.LoadTimeout, config.LoadMany = 6, 2*time.Millisecond, o.loadMany
	config.LoadContext = passAll
	config.OnEvict = func(key int, r *revision, _ cachefilter.Cause) {
		if r.exits.Add(1) > 1 || r.key != key {
			t.Errorf("key %d: a value of key %d left, for time %d", key, r.key, r.exits.Load())
		}
	}
	o.config, o.cache = config, newCache(t, config)
	return o
}

func (o *origin) loadMany(ctx context.Context, keys []int) (map[int]*revision, error) {
	defer o.running.Add(-1)
	if n := o.running.Add(1); n > int64(o.config.MaxLoads) || len(keys) == 0 || o.config.MaxBatch > 0 && len(keys) > o.config.MaxBatch {
		o.t.Errorf("%d loaders run, the last with %d keys", n, len(keys))
	}
	if len(keys) > 1 {
		if o.bulkLoads.Add(1); o.sharedBatches != nil && ctx.Value(loneCaller{}) != nil {
			o.sharedBatches.Add(1)
		}
	}
	rows := map[int]*revision{}
	for _, key := range keys {
		if version := o.versions[key].Load(); !isGap(version) {
			rows[key] = &revision{key: key, version: version}
		}
	}
	runtime.Gosched() // let writers overtake what was read
	switch call := o.calls.Add(1); {
	case call%256 == 0:
		<-ctx.Done() // the rows come too late
	case call%16 == 1:
		return nil, errOriginDown
	case call%16 == 2:
		delete(rows, keys[0])
		return rows, errOriginDown
	}
	return rows, nil
}

func (o *origin) loadOne(ctx context.Context, key int) (*revision, error) {
	rows, err := o.loadMany(ctx, []int{key})
	if err == nil && rows[key] == nil {
		err = cachefilter.ErrNotFound
	}
	return rows[key], err
}

func originKey(rng *rand.Rand) int {
	if rng.IntN(2) == 0 {
		return rng.IntN(originHotKeys)
	}
	return rng.IntN(originKeys)
}

// writer changes its own keys, and tells the cache in each way that there is.
func (o *origin) writer(id int) step {
	return func(rng *rand.Rand) error {
		key := originKey(rng)/originWriters*originWriters + id
		c, r := o.cache, &revision{key: key, version: o.versions[key].Add(1)}
		switch n := rng.IntN(64); {
		case n == 0:
			c.DeleteFunc(func(k int) bool { return k == key })
		case n < 12:
			c.Changed(key)
		case n < 24:
			_ = c.Write(context.Background(), key, func(context.Context) error { return nil })
		case n < 36 && !isGap(r.version):
			c.Set(key, r, 0)
		case n < 50:
			c.Compute(key, func(*revision, bool) (*revision, cachefilter.Op) {
				if runtime.Gosched(); isGap(r.version) {
					return nil, cachefilter.Remove
				}
				return r, cachefilter.Store
			})
		default:
			c.Del(key)
		}
		o.floors[key].Store(r.version)
		runtime.Gosched()
		return nil
	}
}

// A question is a key, and what was true of it before it was asked for.
type question struct {
	key   int
	floor int64
	asked time.Time
}

func (o *origin) question(key int) question { return question{key, o.floors[key].Load(), time.Now()} }

// judge checks a value, which may be up to grace past its lifetime.
func (o *origin) judge(q question, r *revision, grace time.Duration) error {
	now := time.Now()
	r.seen.CompareAndSwap(nil, &now)
	switch age := q.asked.Sub(*r.seen.Load()); {
	case r.key != q.key || r.version < q.floor:
		return fmt.Errorf("key %d at version %d or later: got key %d at %d", q.key, q.floor, r.key, r.version)
	case o.config.TTLFunc != nil && age > o.config.TTLFunc(r.key, r)+grace:
		return fmt.Errorf("key %d: served at an age of %v", q.key, age)
	}
	return nil
}

func (o *origin) judgeAbsence(q question) error {
	for version := q.floor; version <= o.versions[q.key].Load(); version++ {
		if isGap(version) {
			return nil
		}
	}
	return fmt.Errorf("key %d was denied, but has existed since version %d", q.key, q.floor)
}

func (o *origin) judgeFailure(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		o.cancellations.Add(1)
	case errors.Is(err, context.DeadlineExceeded):
		o.timeouts.Add(1)
	case !errors.Is(err, errOriginDown):
		return err
	}
	return nil
}

func (o *origin) reader(int) step {
	return func(rng *rand.Rand) error {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		if rng.IntN(8) == 0 {
			go cancel()
		}
		q, lone := o.question(originKey(rng)), context.WithValue(ctx, loneCaller{}, true)
		var r *revision
		var err error
		switch rng.IntN(5) {
		case 0:
			if r, ok := o.cache.Get(q.key); ok {
				return o.judge(q, r, 0)
			}
			return nil
		case 1, 2:
			return o.readMany(ctx, rng)
		case 3:
			r, err = o.cache.GetOrLoad(lone, q.key)
		default:
			r, err = o.cache.GetOrLoadFunc(lone, q.key, func(ctx context.Context) (*revision, error) { return o.loadOne(ctx, q.key) })
		}
		switch {
		case err == nil:
			return o.judge(q, r, o.config.StaleIfError)
		case errors.Is(err, cachefilter.ErrNotFound):
			return o.judgeAbsence(q)
		}
		return o.judgeFailure(ctx, err)
	}
}

func (o *origin) readMany(ctx context.Context, rng *rand.Rand) error {
	var keys []int
	var questions []question
	for range 2 + rng.IntN(20) {
		q := o.question(originKey(rng))
		keys, questions = append(keys, q.key), append(questions, q)
	}
	rows, failure := o.cache.GetOrLoadMany(ctx, keys)
	var faults []error
	if failure != nil {
		faults = append(faults, o.judgeFailure(ctx, failure))
	}
	for _, q := range questions {
		if r := rows[q.key]; r != nil {
			faults = append(faults, o.judge(q, r, o.config.StaleIfError))
		} else if failure == nil {
			faults = append(faults, o.judgeAbsence(q))
		}
	}
	return errors.Join(faults...)
}

func TestLoadsNeverReturnWhatAWriteHasReplaced(t *testing.T) {
	type config = cachefilter.Config[int, *revision]
	hotKeysExpire := func(key int, _ *revision) time.Duration {
		if key%2 == 0 && key < originKeys/8 {
			return 200 * time.Microsecond
		}
		return time.Hour
	}
	for name, config := range map[string]config{
		"refreshes and absences":  {MaxCost: largeEntries, RefreshAfter: time.Millisecond, NegativeTTL: time.Hour, MaxNegatives: 100},
		"batches in a tiny cache": {MaxCost: 8, MaxBatch: 8, NegativeTTL: time.Hour},
		"lifetimes and outages":   {MaxCost: largeEntries, TTLFunc: hotKeysExpire, StaleIfError: 2 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			atEachProcs(t, func(t *testing.T) {
				g := goals{}
				o := newOrigin(t, config, g)
				defer o.cache.Close()
				if config.MaxCost >= largeEntries {
					g.withEvictions(o.cache.Stats)
				}
				if config.RefreshAfter > 0 {
					g["a refresh"] = func() bool { return o.cache.Stats().Refreshes > 0 }
				}
				if config.StaleIfError > 0 {
					g["a stale answer"] = func() bool { return o.cache.Stats().StaleAnswers > 0 }
				}
				hammerUntil(t, g, append(times(originWriters, o.writer), times(8, o.reader)...)...)
			})
		})
	}
}
