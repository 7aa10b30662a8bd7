package cachefilter

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
	"github.com/cuckoocache/cuckoocache/internal/trace"
)

// wantHitRatio replays requests, which are keys, with and without a Wait after each miss.
func wantHitRatio(t *testing.T, requests []int32, maxCost int64, cost func(key int32) int64, percent float64) {
	t.Helper()
	for _, wait := range []bool{false, true} {
		c, hits := newCache(t, Config[int32, int]{MaxCost: maxCost}), 0
		for _, key := range requests {
			if _, ok := c.Get(key); ok {
				hits++
			} else if c.Set(key, 0, cost(key)); wait {
				c.Wait()
			}
		}
		got := 100 * float64(hits) / float64(len(requests))
		if t.Logf("wait %v: %.1f%%", wait, got); got < percent {
			t.Errorf("want %v%% at least", percent)
		}
	}
}

func unitCost(int32) int64 { return 1 }

const syntheticRequests = 60_000

func generate(key func(i int) int) (keys []int32) {
	for i := range syntheticRequests {
		keys = append(keys, int32(key(i)))
	}
	return keys
}

func TestHitRatioOnSyntheticTraces(t *testing.T) {
	if testing.Short() {
		t.Skip("counts hits on one goroutine")
	}
	const entries, n = 1000, syntheticRequests
	rng := testseed.Rand(t)
	zipf := trace.Zipf(rng, n, 50_000, 0.9).Requests
	for _, tc := range []struct {
		name     string
		requests []int32
		percent  float64
	}{
		{"zipf", zipf, 47},
		{"shifting hot sets", trace.Shifting(rng, n, 4000, 0.9, 4).Requests, 63},
		{"loop of 1.25 times the size", trace.Loop(n, entries*5/4).Requests, 74},
		{"loop of twice the size", trace.Loop(n, 2*entries).Requests, 46},
		{"loop of 3 times the size", trace.Loop(n, 3*entries).Requests, 30},
		{"keys replaced wholesale", generate(func(i int) int { return i/(n/4)*entries + rng.IntN(entries) }), 86},
		{"scan beside hot keys", generate(func(i int) int { return [2]int{entries + i, rng.IntN(entries * 4 / 5)}[i%2] }), 46},
		{"each key comes back once", generate(func(i int) int { return i/2 - i%2*entries/3 }), 42},
	} {
		t.Run(tc.name, func(t *testing.T) { wantHitRatio(t, tc.requests, entries, unitCost, tc.percent) })
	}
	t.Run("zipf in bytes", func(t *testing.T) {
		wantHitRatio(t, zipf, entries<<20, func(int32) int64 { return 1 << 20 }, 47)
	})
	t.Run("small values are preferred", func(t *testing.T) {
		// A policy that is blind to cost would hit a fifth of the time.
		requests := generate(func(int) int { return rng.IntN(2 * entries) })
		wantHitRatio(t, requests, 2*entries, func(key int32) int64 { return 1 + int64(key%2)*8 }, 50)
	})
}

func TestHitRatioOnRealTraces(t *testing.T) {
	dir := os.Getenv("CUCKOO_TRACES")
	if dir == "" {
		t.Skip("set CUCKOO_TRACES to the folder of traces that docs/performance.md describes")
	}
	for _, tc := range []struct {
		name    string
		entries int64
		percent float64
	}{{"web07", 1000, 53}, {"orm-busy", 1000, 77}, {"nasa-19950801", 100, 71.5}, {"w106", 1000, 79.5}, {"gli", 1000, 47.5}, {"multi3", 2000, 60}} {
		t.Run(fmt.Sprint(tc.name, "/", tc.entries), func(t *testing.T) {
			var requests trace.Trace
			if err := requests.ReadFile(filepath.Join(dir, tc.name+".txt.gz")); err != nil {
				t.Fatal(err)
			}
			wantHitRatio(t, requests.Requests, tc.entries, unitCost, tc.percent)
		})
	}
}

func TestHotKeysSurviveAScan(t *testing.T) {
	for _, wait := range []bool{false, true} {
		c := newCache(t, Config[int, int]{MaxCost: 1000})
		setRange(c, 0, 100, 0)
		for key := 100; key < 20_000; key++ {
			c.Set(key, key, 0)
			c.Get(key % 100)
			if wait {
				c.Wait()
			}
		}
		kept := 0
		for key := range c.All() {
			if key < 100 {
				kept++
			}
		}
		if kept < 90 {
			t.Errorf("wait %v: %d of 100 hot keys are left", wait, kept)
		}
	}
}
