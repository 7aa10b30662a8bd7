package cachefilter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// These tests hold that one caller's context, key or loader harms no other.

func passAll(caller context.Context) context.Context { return caller }

func TestLoadHasOnlyTheValuesThatLoadContextPassesOn(t *testing.T) {
	type spanKey struct{}
	passSpan := func(caller context.Context) context.Context {
		ctx, cancel := context.WithCancel(context.WithValue(context.Background(), spanKey{}, caller.Value(spanKey{})))
		cancel()
		return ctx
	}
	for want, pass := range map[string]func(context.Context) context.Context{"<nil> <nil>": nil, "<nil> span": passSpan, "tx span": passAll} {
		for _, maxBatch := range []int{0, 10} {
			synctest.Test(t, func(t *testing.T) {
				var loads atomic.Int32
				check := func(ctx context.Context) (int, error) {
					if got := fmt.Sprint(ctx.Value(callerKey{}), " ", ctx.Value(spanKey{})); got != want || ctx.Err() != nil {
						t.Errorf("the load has %q and %v, want %q", got, ctx.Err(), want)
					}
					return int(loads.Add(1)), ctx.Err()
				}
				c := newCache(t, Config[string, int]{MaxCost: 10, RefreshAfter: time.Minute, MaxBatch: maxBatch, LoadContext: pass,
					Load: func(ctx context.Context, _ string) (int, error) { return check(ctx) },
					LoadMany: func(ctx context.Context, keys []string) (map[string]int, error) {
						_, err := check(ctx)
						return lengths(keys), err
					}})
				ctx := context.WithValue(context.WithValue(t.Context(), callerKey{}, "tx"), spanKey{}, "span")
				for range 2 { // loads, then refreshes
					_, _ = c.GetOrLoad(ctx, "a")
					time.Sleep(time.Second)
					_, _, _ = c.Lookup(ctx, "b")
					time.Sleep(time.Second)
					_, _ = c.GetOrLoadMany(ctx, []string{"c", "d"})
					_, _ = c.GetOrLoadFunc(ctx, "e", check)
					time.Sleep(time.Minute)
				}
				if loads.Load() != 8 {
					t.Errorf("%d loads", loads.Load())
				}
			})
		}
	}
}

func TestLoadsNestAcrossCaches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outer, inner *Cache[int, int]
		outer = newCache(t, Config[int, int]{MaxCost: 10, MaxLoads: 1, Load: func(ctx context.Context, key int) (int, error) {
			if key == 0 {
				return 7, nil
			}
			return inner.GetOrLoad(ctx, key)
		}})
		inner = newCache(t, Config[int, int]{MaxCost: 10, MaxLoads: 1, Load: func(ctx context.Context, key int) (int, error) {
			return outer.GetOrLoad(ctx, key-key%2)
		}})
		if got, err := outer.GetOrLoad(t.Context(), 1); got != 7 || err != nil {
			t.Errorf("%d, %v", got, err)
		}
		if _, err := outer.GetOrLoad(t.Context(), 2); err == nil || !strings.Contains(err.Error(), "cycle") {
			t.Errorf("a cycle through two caches gives %v", err)
		}
	})
}

// A graph says which keys each key needs.
type graph [][]int

func randomGraph(rng *rand.Rand, backEdges int) graph {
	g := make(graph, 3+rng.IntN(20))
	for from := range g {
		for to := from + 1; to < len(g); to++ {
			if rng.IntN(len(g)) < 3 {
				g[from] = append(g[from], to)
			}
		}
	}
	for range backEdges {
		from := rng.IntN(len(g))
		g[from] = append(g[from], rng.IntN(from+1))
	}
	return g
}

func (g graph) reachesCycle(key int, path []int) bool {
	return slices.Contains(path, key) ||
		slices.ContainsFunc(g[key], func(next int) bool { return g.reachesCycle(next, append(path, key)) })
}

func TestOnlyARealCycleAmongBatchesIsAnError(t *testing.T) {
	rng := testseed.Rand(t)
	for round := range 400 {
		g := randomGraph(rng, round%2*2)
		config := Config[int, int]{MaxCost: 100, MaxLoads: 1 + rng.IntN(3), MaxBatch: rng.IntN(2) * 4}
		roots := [][]int{rng.Perm(len(g))[:2], rng.Perm(len(g))[:3], {0}}
		synctest.Test(t, func(t *testing.T) {
			var c *Cache[int, int]
			config.LoadMany = func(ctx context.Context, keys []int) (map[int]int, error) {
				time.Sleep(time.Millisecond)
				values, needs := map[int]int{}, []int{}
				for _, key := range keys {
					values[key], needs = key, append(needs, g[key]...)
				}
				found, err := c.GetOrLoadMany(ctx, needs)
				for _, key := range keys {
					if slices.ContainsFunc(g[key], func(need int) bool { _, ok := found[need]; return !ok }) {
						delete(values, key)
					}
				}
				return values, err
			}
			c = newCache(t, config)
			var callers sync.WaitGroup
			for _, keys := range roots {
				callers.Go(func() {
					_, err := c.GetOrLoadMany(t.Context(), keys)
					cyclic := slices.ContainsFunc(keys, func(key int) bool { return g.reachesCycle(key, nil) })
					if cyclic != (err != nil) || cyclic && !strings.Contains(err.Error(), "cycle") {
						t.Errorf("%v of %v with %d slots and batches of %d: %v", keys, g, config.MaxLoads, config.MaxBatch, err)
					}
				})
			}
			callers.Wait()
			if loads := c.Stats().Loads; loads > uint64(len(g)*len(g)*4) {
				t.Errorf("%d loads for %v", loads, g)
			}
		})
	}
}

// poisonable fails, in the given way, any query that has the key "poison".
func poisonable(fail func() error) func(context.Context, []string) (map[string]int, error) {
	return func(_ context.Context, keys []string) (map[string]int, error) {
		if time.Sleep(5 * time.Millisecond); slices.Contains(keys, "poison") {
			return nil, fail()
		}
		return lengths(keys), nil
	}
}

func TestKeyThatFailsASharedQueryFailsOnlyItsOwnCaller(t *testing.T) {
	for name, with := range map[string]struct {
		maxBatch int
		fail     func() error
	}{
		"error":       {100, func() error { return errDown }},
		"not found":   {100, func() error { return ErrNotFound }},
		"panic":       {100, func() error { panic(errDown) }},
		"no MaxBatch": {0, func() error { return errDown }},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCache(t, Config[string, int]{MaxCost: 1000, MaxBatch: with.maxBatch, MaxLoads: 4, Logger: quiet, LoadMany: poisonable(with.fail)})
			var callers sync.WaitGroup
			for _, key := range names(200) {
				time.Sleep(100 * time.Microsecond)
				callers.Go(func() {
					defer func() { _ = recover() }()
					if _, err := c.GetOrLoadMany(t.Context(), []string{"poison", key}); err == nil && name != "not found" {
						t.Errorf("%s: the poisoned request succeeded", name)
					}
				})
				synctest.Wait() // so that the next caller joins
				callers.Go(func() {
					if got, err := c.GetOrLoad(t.Context(), key); got != len(key) || err != nil {
						t.Errorf("%s: GetOrLoad(%q) = %d, %v", name, key, got, err)
					}
				})
			}
			callers.Wait()
		})
	}
}

func TestOutageCostsOneCallForEachRequestBesideTheSharedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 1000, MaxBatch: 100, LoadMany: func(context.Context, []string) (map[string]int, error) {
			time.Sleep(5 * time.Millisecond)
			return nil, errDown
		}})
		var callers sync.WaitGroup
		for _, key := range names(500) {
			callers.Go(func() {
				if _, err := c.GetOrLoadMany(t.Context(), []string{key, key + "a", key + "b"}); !errors.Is(err, errDown) {
					t.Error(err)
				}
			})
		}
		if callers.Wait(); c.Stats().Loads > 500+50 {
			t.Errorf("%d calls", c.Stats().Loads)
		}
	})
}

func TestKeyThatFailsASharedRefreshKeepsNoOtherOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 2000, RefreshAfter: time.Minute, LoadMany: poisonable(func() error { return errDown })})
		keys := slices.Insert(names(999), 333, "poison")
		for _, key := range keys {
			c.Set(key, 0, 0)
		}
		time.Sleep(time.Minute)
		_, _ = c.GetOrLoadMany(t.Context(), keys)
		time.Sleep(time.Second)
		for _, key := range names(999) {
			wantValue(t, c, key, len(key))
		}
		wantValue(t, c, "poison", 0)
		if time.Sleep(time.Second); c.Stats().Loads > 21 {
			t.Errorf("%d calls", c.Stats().Loads)
		}
	})
}

func TestRefreshInAnOutageCostsFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 2000, RefreshAfter: time.Minute,
			LoadMany: func(context.Context, []string) (map[string]int, error) { return nil, errDown }})
		for _, key := range names(1000) {
			c.Set(key, 0, 0)
		}
		time.Sleep(time.Minute)
		_, _ = c.GetOrLoadMany(t.Context(), names(1000))
		if time.Sleep(time.Second); c.Stats().Loads == 0 || c.Stats().Loads > 41 {
			t.Errorf("%d calls", c.Stats().Loads)
		}
	})
}

func TestRefreshesThatReadEachOtherEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ring = 5
		var c *Cache[int, int]
		c = newCache(t, Config[int, int]{MaxCost: 10, RefreshAfter: time.Second, Load: func(ctx context.Context, key int) (int, error) {
			time.Sleep(time.Second)
			return c.GetOrLoad(ctx, (key+1)%ring)
		}})
		setRange(c, 0, ring, 0)
		for round := range uint64(2) {
			time.Sleep(time.Second)
			c.Get(0)
			if time.Sleep(time.Hour); c.Stats().Refreshes != ring*(round+1) {
				t.Errorf("%d refreshes", c.Stats().Refreshes)
			}
		}
	})
}

func TestLoadNeverHasAnotherCallersProfileLabels(t *testing.T) {
	c := newCache(t, Config[int, string]{MaxCost: 10, Load: func(context.Context, int) (string, error) {
		var profile strings.Builder
		err := pprof.Lookup("goroutine").WriteTo(&profile, 1)
		for record := range strings.SplitSeq(profile.String(), "\n\n") {
			if strings.Contains(record, "pprof.writeGoroutine") {
				return record, err
			}
		}
		return "", errors.New("the loader is not in the profile")
	}})
	for key := range 5 {
		pprof.Do(t.Context(), pprof.Labels("caller", fmt.Sprint(key)), func(ctx context.Context) {
			if record, err := c.GetOrLoad(ctx, key); err != nil || strings.Contains(record, "labels") {
				t.Errorf("%v: %s", err, record)
			}
		})
	}
}

func TestLoadersPanicUnwrapsButIsNoAbsence(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		for _, value := range []error{http.ErrAbortHandler, ErrNotFound} {
			first, second := d.get("k"), d.get("k")
			d.next("k").end(func() (map[string]int, error) { panic(value) })
			recovered, _ := first.panicked.(error)
			for _, err := range []error{recovered, second.err} {
				if err == nil || errors.Is(err, value) != errors.Is(value, http.ErrAbortHandler) {
					t.Errorf("a panic with %v gives %v", value, err)
				}
			}
		}
	})
}
