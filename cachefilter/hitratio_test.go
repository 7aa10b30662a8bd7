//go:build !race

// The race detector makes sync.Pool drop what ristretto keeps in it, so hit
// ratios mean nothing there.

package cachefilter

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
	"github.com/cuckoocache/cuckoocache/internal/trace"
)

type replayable interface {
	Get(string) (int, bool)
	Set(string, int, int64) bool
	Wait()
	Close()
}

// hitRatio returns the median of three replays, in percent.
func hitRatio(requests *trace.Trace, cost int64, open func() replayable) float64 {
	var ratios [3]float64
	for i := range ratios {
		c, hits := open(), 0
		for _, id := range requests.Requests {
			if _, ok := c.Get(requests.Keys[id]); ok {
				hits++
			} else {
				c.Set(requests.Keys[id], 0, cost)
				c.Wait()
			}
		}
		c.Close()
		ratios[i] = 100 * float64(hits) / float64(len(requests.Requests))
	}
	slices.Sort(ratios[:])
	return ratios[1]
}

func wantLead(t *testing.T, requests *trace.Trace, entries, cost int64, lead float64) {
	t.Helper()
	if testing.Short() {
		t.Skip("replays a trace six times")
	}
	ours := hitRatio(requests, cost, func() replayable { return newCache(t, Config[string, int]{MaxCost: entries * cost}) })
	bare := hitRatio(requests, cost, func() replayable {
		c, err := ristretto.NewCache(&ristretto.Config[string, int]{
			NumCounters: 10 * entries, MaxCost: entries * cost, BufferItems: 64, IgnoreInternalCost: true,
		})
		if err != nil {
			t.Fatal(err)
		}
		return c
	})
	t.Logf("%.1f%% against ristretto's %.1f%%", ours, bare)
	if ours < bare+lead {
		t.Errorf("want a lead of at least %v points", lead)
	}
}

func TestHitRatioOnSyntheticTraces(t *testing.T) {
	rng := testseed.Rand(t)
	zipf := trace.Zipf(rng, 80_000, 50_000, 0.9)
	t.Run("zipf", func(t *testing.T) { wantLead(t, zipf, 800, 1, -1) })
	t.Run("zipf in bytes", func(t *testing.T) { wantLead(t, zipf, 800, 10<<20, -1) })
	t.Run("shifting", func(t *testing.T) { wantLead(t, trace.Shifting(rng, 80_000, 4000, 0.9, 4), 800, 1, -1) })
	t.Run("loop", func(t *testing.T) { wantLead(t, trace.Loop(80_000, 1000), 800, 1, -3) })
}

func TestHitRatioOnRealTraces(t *testing.T) {
	dir := os.Getenv("CUCKOO_TRACES")
	if dir == "" {
		t.Skip("set CUCKOO_TRACES to the folder of traces that docs/performance.md describes")
	}
	for _, tc := range []struct {
		name    string
		entries int64
		lead    float64
	}{{"web07", 1000, 5}, {"orm-busy", 1000, 5}, {"nasa-19950801", 100, -1}} {
		t.Run(tc.name, func(t *testing.T) {
			var requests trace.Trace
			if err := requests.ReadFile(filepath.Join(dir, tc.name+".txt.gz")); err != nil {
				t.Fatal(err)
			}
			wantLead(t, &requests, tc.entries, 1, tc.lead)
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
