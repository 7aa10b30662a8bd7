package cachefilter

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/load"
)

func TestNestedLoadsNeedNoNewSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, most := nestedCache(t, 32, func(key string) []string {
			return map[bool][]string{true: {"parent"}}[key != "parent"]
		})
		// The parent is queued behind those who need it.
		values, err := c.GetOrLoadMany(t.Context(), append(names(32), "parent"))
		if len(values) != 33 || values["0"] != 1 || err != nil || most.Load() > 32 || c.Stats().Loads > 34 {
			t.Errorf("%d values, %v; %d at once; %+v", len(values), err, most.Load(), c.Stats())
		}
	})
	synctest.Test(t, func(t *testing.T) {
		c, most := nestedCache(t, 1, func(key string) []string {
			return map[bool][]string{true: {key + "a", key + "b", key + "c"}}[len(key) < 3]
		})
		if got, err := c.GetOrLoad(t.Context(), "k"); got != 3 || err != nil || most.Load() != 1 || c.Len() != 13 {
			t.Errorf("a tree of loads: %d, %v; %d at once; %d entries", got, err, most.Load(), c.Len())
		}
	})
}

func TestCycleOfLoadersFailsAtOnceAndIsNamed(t *testing.T) {
	for _, ring := range []string{"a", "ab", "abc"} {
		for _, together := range []int{1, len(ring)} {
			synctest.Test(t, func(t *testing.T) {
				c, _ := nestedCache(t, 8, func(key string) []string {
					return []string{string((ring + ring)[strings.Index(ring, key)+1])}
				})
				began := time.Now()
				_, err := c.GetOrLoadMany(t.Context(), strings.Split(ring, "")[:together])
				if err == nil || errors.Is(err, context.DeadlineExceeded) || time.Since(began) > 3*time.Second {
					t.Fatalf("%v after %v", err, time.Since(began))
				}
				_, path, _ := strings.Cut(err.Error(), "cycle: ")
				if keys := strings.ReplaceAll(path, " -> ", ""); len(keys) != len(ring)+1 || !strings.Contains(ring+ring, keys) {
					t.Errorf("ring %q: %v", ring, err)
				}
			})
		}
	}
}

func TestPanicInCostOrTTLFuncFailsOnlyItsKey(t *testing.T) {
	config := Config[string, int]{Cost: func(key string, _ int) int64 {
		if key == "exit" {
			runtime.Goexit()
		}
		return int64(1 / len(key))
	}}
	withDesk(t, config, func(t *testing.T, d *desk) {
		many, before, after := d.getMany("a", "", "b"), d.get("a"), d.get("b")
		d.next("a", "", "b").give(map[string]int{"a": 1, "": 2, "b": 3})
		before.want(1, nil)
		after.want(3, nil)
		if many.panicked == nil || d.cache.Len() != 2 {
			t.Errorf("panic %v, with %d entries", many.panicked, d.cache.Len())
		}
		exits := d.getMany("c", "exit", "d")
		d.next("c", "exit", "d").give(lengths([]string{"c", "exit", "d"}))
		exits.wantAll(map[string]int{"c": 1}, load.ErrLoaderExited)
	}, "LoadMany")
}

func TestLoaderMayAskForAnotherKeyOfItsOwnBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c *Cache[string, int]
		c = newCache(t, Config[string, int]{MaxCost: 10, MaxBatch: 10, LoadMany: func(ctx context.Context, keys []string) (map[string]int, error) {
			for _, key := range keys {
				if next := map[string]string{"child": "parent", "self": "self"}[key]; next != "" {
					if _, err := c.GetOrLoad(ctx, next); err != nil {
						return nil, err
					}
				}
			}
			return lengths(keys), nil
		}})
		if values, err := c.GetOrLoadMany(t.Context(), []string{"child", "parent"}); len(values) != 2 || err != nil {
			t.Errorf("%v, %v", values, err)
		}
		if _, err := c.GetOrLoadMany(t.Context(), []string{"other", "self"}); err == nil || !strings.Contains(err.Error(), "self -> self") {
			t.Errorf("a real cycle gives %v", err)
		}
	})
}

func TestNestedLoadDoesNotWaitForASiblingThatNeedsItsSlot(t *testing.T) {
	siblings := names(3000)
	var c *Cache[string, int]
	c = newCache(t, Config[string, int]{MaxCost: 10_000, MaxLoads: 1, Load: func(ctx context.Context, key string) (int, error) {
		_, err := c.GetOrLoadMany(ctx, map[string][]string{"parent": siblings, "0": siblings[len(siblings)-1:]}[key])
		return 0, err
	}})
	for range 5 {
		if _, err := c.GetOrLoad(t.Context(), "parent"); err != nil {
			t.Fatal(err)
		}
		c.Clear()
	}
}

func TestPanicThatALoaderReturnsAsAnErrorStaysOne(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(_ *testing.T, d *desk) {
		d.get("a")
		joiner := d.get("a")
		d.next("a").end(func() (map[string]int, error) { panic("boom") })
		get := d.get("b")
		d.next("b").fail(joiner.err)
		get.want(0, joiner.err)
	})
}
