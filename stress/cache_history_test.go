package stress

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// A traced is a value with the ticks of its life. Each stored value reaches
// OnEvict by Close, so afterwards it is known which loads were stored.
type traced struct {
	key, id int
	born    int64 // no earlier than this was it stored
	loaded  bool

	seen, left atomic.Int64 // the first return to a caller, and the call of OnEvict
	evicted    atomic.Bool

	// An eviction while Compute's function runs counts as coming after it, and
	// so as an eviction of the computed value.
	computedOver atomic.Bool
}

// A recorder drives one cache, and writes down all that happens in it.
type recorder struct {
	*history
	*historyScenario
	t     *testing.T
	cache *cachefilter.Cache[int, *traced]

	valuesMu sync.Mutex
	values   []*traced
	loaders  sync.RWMutex // read-locked by each, since one may outlast Close
}

type historyScenario struct {
	config    cachefilter.Config[int, *traced]
	keys, ops int

	timeouts, cancellations, bulkLoads, landings, fences, evictions, refreshes *atomic.Int64
}

// callStart is the context key of the tick at which a call began.
type callStart struct{}

func (r *recorder) newValue(key int, loaded bool) *traced {
	r.valuesMu.Lock()
	defer r.valuesMu.Unlock()
	v := &traced{key: key, id: len(r.values) + 1, born: r.clock.Add(1), loaded: loaded}
	r.values = append(r.values, v)
	return v
}

// saw returns the id of a value that a call has returned.
func (r *recorder) saw(v *traced) int {
	if v == nil {
		return 0
	}
	v.seen.CompareAndSwap(0, r.clock.Add(1))
	return v.id
}

func (r *recorder) onEvict(_ int, v *traced, why cachefilter.Cause) {
	v.evicted.Store(why == cachefilter.Evicted)
	if !v.left.CompareAndSwap(0, r.clock.Add(1)) {
		r.t.Errorf("a value of key %d left twice", v.key)
	}
}

func (r *recorder) loadMany(ctx context.Context, keys []int) (map[int]*traced, error) {
	if !r.loaders.TryRLock() {
		return nil, cachefilter.ErrClosed
	}
	defer r.loaders.RUnlock()
	if len(keys) == 0 {
		r.t.Error("LoadMany was called with no keys")
		return nil, nil
	}
	values := map[int]*traced{}
	for _, key := range keys {
		if values[key] != nil {
			continue
		}
		v := r.newValue(key, true)
		if values[key] = v; r.config.RefreshAfter > 0 || r.config.MaxBatch > 0 {
			r.add(op{kind: "reload", key: key, value: v.id}, v.born)
		} else {
			r.add(op{kind: "load", key: key, value: v.id}, ctx.Value(callStart{}).(int64))
		}
	}
	if len(keys) > 1 {
		r.bulkLoads.Add(1)
	}
	if runtime.Gosched(); values[keys[0]].id%hangEvery == 0 {
		<-ctx.Done()
	}
	return values, nil
}

const hangEvery = 64 // values; even a tiny history has more

func (r *recorder) pickKey(rng *rand.Rand) int {
	if rng.IntN(3) == 0 { // a few keys are fought over, and which ones drifts
		return (int(r.clock.Load()/512) + rng.IntN(3)) % r.keys
	}
	return rng.IntN(r.keys)
}

func (r *recorder) call(rng *rand.Rand) {
	c, key := r.cache, r.pickKey(rng)
	switch n := rng.IntN(16); {
	case n < 4:
		v := r.newValue(key, false)
		r.record(func() op {
			if !c.Set(key, v, 1) {
				r.t.Errorf("a Set of key %d was refused", key)
			}
			return op{kind: "set", key: key, value: v.id}
		})
	case n < 5 && r.keys < largeEntries && rng.IntN(3) == 0:
		start := r.clock.Add(1)
		c.Clear()
		for key := range r.keys {
			r.add(op{kind: "del", key: key}, start)
		}
	case n < 5:
		r.record(func() op { c.Del(key); return op{kind: "del", key: key} })
	case n < 9:
		r.record(func() op { v, _ := c.Get(key); return op{kind: "get", key: key, value: r.saw(v)} })
	case n < 12:
		r.record(func() op { return r.compute(rng, key) })
	default:
		r.getOrLoad(rng, key)
	}
}

func (r *recorder) compute(rng *rand.Rand, key int) op {
	o, want, start := op{kind: "compute", key: key}, (*traced)(nil), r.clock.Add(1)
	got, cached := r.cache.Compute(key, func(old *traced, _ bool) (*traced, cachefilter.Op) {
		o.old = r.saw(old)
		runtime.Gosched()
		if rng.IntN(6) == 0 {
			o.kind, o.value, want = "get", o.old, old
			return nil, cachefilter.Keep
		}
		if old != nil {
			old.computedOver.Store(true)
		}
		if rng.IntN(5) == 0 {
			return nil, cachefilter.Remove
		}
		want = r.newValue(key, false)
		o.value, want.born = want.id, start
		return want, cachefilter.Store
	})
	if got != want || cached != (want != nil) {
		r.t.Errorf("Compute of key %d returned %v, %v; want %v", key, got, cached, want)
	}
	return o
}

func (r *recorder) getOrLoad(rng *rand.Rand, key int) {
	start := r.clock.Add(1)
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), callStart{}, start))
	defer cancel()
	if rng.IntN(8) == 0 {
		go cancel()
	}
	values, err := map[int]*traced{}, error(nil)
	if rng.IntN(3) == 0 {
		// The result has room for one value of a key, so a second would seem lost.
		keys := slices.Compact(slices.Sorted(slices.Values([]int{key, r.pickKey(rng), r.pickKey(rng)})))
		values, err = r.cache.GetOrLoadMany(ctx, keys)
	} else if values[key], err = r.cache.GetOrLoad(ctx, key); err != nil {
		clear(values)
	}
	for key, v := range values {
		r.add(op{kind: "getOrLoad", key: key, value: r.saw(v)}, start)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		r.timeouts.Add(1)
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		r.cancellations.Add(1)
	case err != nil:
		r.t.Errorf("key %d: %v", key, err)
	}
}

// finish adds the landings and evictions, which only hindsight shows.
func (r *recorder) finish() {
	if r.refreshes != nil {
		r.refreshes.Add(int64(r.cache.Stats().Refreshes))
	}
	r.cache.Close()
	r.loaders.Lock()
	for _, v := range r.values {
		seen, left := v.seen.Load(), v.left.Load()
		switch {
		case v.loaded && left != 0 && seen == 0 && !v.evicted.Load():
			// It was discarded, or else overwritten before anybody looked. Neither shows.
		case v.loaded && left != 0:
			r.landings.Add(1)
			if seen == 0 || seen > left {
				seen = left
			}
			r.addSpan(op{kind: "land", key: v.key, value: v.id}, v.born, seen)
		case v.loaded && seen != 0:
			r.fences.Add(1)
		case left == 0:
			r.t.Errorf("OnEvict missed a value of key %d; loaded: %v", v.key, v.loaded)
		}
		if v.evicted.Load() && !v.computedOver.Load() {
			r.evictions.Add(1)
			r.addSpan(op{kind: "evict", key: v.key, value: v.id}, v.born, left)
		}
	}
}

func (s historyScenario) run(t *testing.T) {
	g := goals{}
	s.timeouts, s.cancellations, s.bulkLoads = g.counter("a timeout"), g.counter("a cancellation"), g.counter("LoadMany of several keys")
	s.landings, s.fences, s.evictions = g.counter("a stored load"), g.counter("a fenced load"), g.counter("an eviction")
	if s.config.RefreshAfter > 0 {
		s.refreshes = g.counter("a refresh")
	}
	full := new(atomic.Int64)
	if s.config.MaxCost >= largeEntries {
		full = g.counter("many evictions, and a rebuild of the filter")
	}
	checkHistories(t, g, nextCell, func(h *history) (func(*rand.Rand), func()) {
		r, config := &recorder{history: h, historyScenario: &s, t: t}, s.config
		config.OnEvict, config.LoadMany, config.LoadTimeout = r.onEvict, r.loadMany, time.Millisecond
		config.LoadContext = passAll
		r.cache = newCache(t, config)
		return func(rng *rand.Rand) {
			for range s.ops {
				r.call(rng)
			}
			if stats := r.cache.Stats(); stats.Evictions >= manyEvictions && rebuilt(stats) {
				full.Add(1)
			}
		}, r.finish
	})
}

func TestCacheHistories(t *testing.T) {
	type config = cachefilter.Config[int, *traced]
	for name, s := range map[string]historyScenario{
		"tiny":                      {config: config{MaxCost: 2}, keys: 4, ops: 100},
		"tiny, refreshing, batched": {config: config{MaxCost: 3, RefreshAfter: time.Microsecond, MaxBatch: 2}, keys: 4, ops: 100},
		"large, refreshing":         {config: config{MaxCost: largeEntries, RefreshAfter: 5 * time.Millisecond}, keys: 2 * largeEntries, ops: 2 * largeEntries},
	} {
		t.Run(name, func(t *testing.T) { atEachProcs(t, s.run) })
	}
}
