package cachefilter

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestBadConfigNamesItsField(t *testing.T) {
	type config = Config[int, int]
	for field, c := range map[string]config{
		"MaxCost":        {},
		"TTL":            {MaxCost: 1, TTL: -1},
		"NegativeTTL":    {MaxCost: 1, NegativeTTL: -1},
		"MaxNegatives":   {MaxCost: 1, MaxNegatives: -1},
		"RefreshAfter":   {MaxCost: 1, RefreshAfter: time.Second},
		"LoadTimeout":    {MaxCost: 1, LoadTimeout: -1},
		"MaxLoads":       {MaxCost: 1, MaxLoads: -1},
		"MaxLag":         {MaxCost: 1, MaxLag: -1},
		"IdleTTL":        {MaxCost: 1, IdleTTL: -1},
		"StaleIfError":   {MaxCost: 1, StaleIfError: -1},
		"MaxBatch is":    {MaxCost: 1, MaxBatch: -1},
		"MaxBatch needs": {MaxCost: 1, MaxBatch: 1},
		"Audit is NaN":   {MaxCost: 1, Audit: math.NaN()},
		"Audit needs":    {MaxCost: 1, Audit: 1},
	} {
		if _, err := New(c); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("error %v does not mention %s", err, field)
		}
	}
}

func TestWritesAreSeenAtOnceAndInOrder(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 100})
	for key := range 2000 {
		c.Wait()
		c.Set(key, 1, 0)
		c.Set(key, 2, 0)
		wantValue(t, c, key, 2)
		if key%2 == 0 {
			c.Del(key)
			wantMiss(t, c, key)
			c.Wait()
			wantMiss(t, c, key)
		}
	}
	wantAtRest(t, c)
}

func TestRefusedSetLeavesNoOlderValue(t *testing.T) {
	c := newCache(t, Config[string, int]{MaxCost: 10})
	for name, refused := range map[string]func() bool{
		"too costly":    func() bool { return c.Set("k", 2, 11) },
		"negative cost": func() bool { return c.Set("k", 2, -1) },
		"negative TTL":  func() bool { return c.SetWithTTL("k", 2, 1, -time.Second) },
	} {
		c.Set("k", 1, 1)
		if refused() {
			t.Errorf("%s was accepted", name)
		}
		wantMiss(t, c, "k")
	}
}

// Go hashes an interface by its value alone, so these keys collide.
func TestKeysWithOneHashKeepTheirOwnValues(t *testing.T) {
	c := newCache(t, Config[any, int]{MaxCost: 60})
	type id int64
	keysOf := func(n int) []any { return []any{int64(n), uint64(n), id(n)} }
	if keys := keysOf(1); c.store.Hash(keys[0]) != c.store.Hash(keys[1]) || c.store.Hash(keys[0]) != c.store.Hash(keys[2]) {
		t.Fatal("the keys do not collide")
	}
	for n := range 500 {
		keys := keysOf(n)
		for i, key := range keys {
			wantMiss(t, c, key)
			c.Set(key, 3*n+i, 0)
		}
		for i, key := range keys {
			if got, ok := c.Get(key); ok && got != 3*n+i || !ok && n < 20 {
				t.Fatalf("Get(%T(%v)) = %d, %v", key, key, got, ok)
			}
		}
		if n%3 == 0 {
			c.Del(keys[0])
			wantMiss(t, c, keys[0])
		}
		wantAtRest(t, c)
	}
	if c.Len() != 60 {
		t.Errorf("Len = %d", c.Len())
	}
}

func TestAnyComparableKey(t *testing.T) {
	type key struct {
		tenant string
		score  float64
	}
	c := newCache(t, Config[key, int]{MaxCost: 10, NegativeTTL: time.Hour,
		Load: func(context.Context, key) (int, error) { return 7, nil }})
	c.Set(key{"a", 0}, 1, 0)
	wantValue(t, c, key{strings.ToLower("A"), math.Copysign(0, -1)}, 1)

	nan := key{"a", math.NaN()}
	got, err := c.GetOrLoad(t.Context(), nan)
	if c.Set(nan, 1, 0) || got != 7 || err != nil || c.Len() != 1 || len(slices.Collect(c.store.Keys)) != 1 {
		t.Errorf("a NaN was kept or not loaded: %v, %v", got, err)
	}
}

func TestAllYieldsCurrentValues(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 100_000})
	setRange(c, 0, 500, 0)
	if got := maps.Collect(c.All()); len(got) != 500 || got[499] != 499 {
		t.Fatalf("All yielded %d entries", len(got))
	}
	seen := map[int]int{}
	for key, value := range c.All() {
		if seen[key]++; len(seen) == 1 {
			setRange(c, 500, 20_000, 0) // every shard moves under the loop
			for old := range 500 {
				c.Set(old, -1, 0)
			}
		} else if key < 500 && value != -1 {
			t.Fatalf("key %d was yielded with its replaced value", key)
		}
	}
	for key := range 500 {
		if seen[key] != 1 {
			t.Fatalf("key %d was yielded %d times", key, seen[key])
		}
	}
}

func TestFilterStaysExactWhileItIsRebuilt(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 1 << 40})
	for key := range 10_000 {
		c.Set(key, key, 0)
		if key%3 == 0 {
			c.Del(key / 2)
		}
		if filter := c.Stats().Filter; filter.Len != c.Len() || key > 0 && !c.MayContain(key) {
			t.Fatalf("after key %d: %d entries, filter %+v", key, c.Len(), filter)
		}
	}
	wantAtRest(t, c)
}

func TestMetricsCountLookups(t *testing.T) {
	for _, metrics := range []bool{false, true} {
		c := newCache(t, Config[int, int]{MaxCost: 1000, Metrics: metrics})
		setRange(c, 0, 1000, 0)
		var want Stats
		for key := range 50_000 {
			switch _, ok := c.Get(key); {
			case !metrics:
			case ok:
				want.Hits++
			case c.MayContain(key):
				want.FalsePositives++
			default:
				want.Shortcuts++
			}
		}
		s := c.Stats()
		if s.Hits != want.Hits || s.Shortcuts != want.Shortcuts || s.FalsePositives != want.FalsePositives ||
			s.Misses != want.Shortcuts+want.FalsePositives || s.FalsePositives > 49 || s.Entries != 1000 || s.Cost != 1000 {
			t.Errorf("got %+v, want %+v", s, want)
		}
	}
}

func TestReadsDoNotAllocate(t *testing.T) {
	c := newCache(t, Config[string, int]{MaxCost: 10, NegativeTTL: time.Hour,
		Load: func(context.Context, string) (int, error) { return 0, ErrNotFound }})
	c.Set("plain", 1, 0)
	c.SetWithTTL("timed", 1, 0, time.Hour)
	ctx, raw := t.Context(), []byte("plain")
	_, _ = c.GetOrLoad(ctx, "absent")
	if allocs := testing.AllocsPerRun(100, func() {
		for _, key := range [...]string{"plain", "timed", "absent"} {
			c.Get(key)
			c.Get(string(raw))
			c.GetTTL(key)
			_, _ = c.GetOrLoad(ctx, key)
		}
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestCloseBesideEveryOtherCall(t *testing.T) {
	ctx := t.Context()
	for round := range 200 {
		c := newCache(t, Config[string, int]{MaxCost: 8, OnEvict: func(string, int, Cause) {},
			Load: func(context.Context, string) (int, error) { return 1, nil }})
		var wg sync.WaitGroup
		for _, call := range []func(key string){
			func(key string) { c.Set(key, 1, 0) },
			func(key string) { _, _ = c.GetOrLoad(ctx, key+"l") },
			c.Del,
			func(string) { c.Wait() },
			func(string) { c.Clear() },
			func(string) { c.UpdateMaxCost(int64(4 + round%8)) },
		} {
			wg.Go(func() {
				for i := range 30 {
					call(strconv.Itoa(i))
				}
			})
		}
		wg.Go(c.Close)
		c.Close()
		if c.Set("k", 1, 0) || c.Len() != 0 {
			t.Fatalf("a closed cache holds %d entries", c.Len())
		}
		wg.Wait()

		_, loadErr := c.GetOrLoad(ctx, "k")
		_, manyErr := c.GetOrLoadMany(ctx, nil)
		for _, err := range []error{loadErr, manyErr, c.Ready(ctx), c.Sync(ctx), c.Write(ctx, "k", nil)} {
			if !errors.Is(err, ErrClosed) || c.Len() != 0 {
				t.Fatalf("after Close: %v, with %d entries", err, c.Len())
			}
		}
	}
}
