package cachefilter

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/internal/lru"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
	"github.com/cuckoocache/cuckoocache/internal/workload"
)

var workloadSize = flag.Int("workload-size", 0, "run TestWorkloads in a cache of this many entries, such as 1000000")

// leastLead returns the points by which a workload's hit ratio must lead LRU's. Where
// LRU is poor, it is about what otter has in the benchmark, less 2.
func leastLead(name string) float64 {
	for _, l := range []struct {
		pattern string
		points  float64
	}{
		{`a loop of 109%$`, 85},
		{`then a loop of 150%$`, 55},
		{`^Zipf, and (many )?(one-time|tokens)|one-time values$`, 8},
		{`^Zipf, then ten times`, 8},
		{`^Zipf($|, (of|and|then a))|then Zipf`, 5},
		// Here only the exact order of use will do. With no login, a wrong eviction costs ten misses.
		{`90% live|no login|^tokens, then sessions`, -8},
	} {
		if regexp.MustCompile(l.pattern).MatchString(name) {
			return l.points
		}
	}
	return -3
}

// plainUse is a workload's cache by Get, Set and Del. Nothing calls Wait.
type plainUse struct{ *Cache[int, int64] }

func (u plainUse) Get(key int) bool        { _, ok := u.Cache.Get(key); return ok }
func (u plainUse) Set(key int, cost int64) { u.Cache.Set(key, cost, cost) }

// computeUse reads and writes by Compute.
type computeUse struct{ plainUse }

func (u computeUse) Set(key int, cost int64) {
	u.Compute(key, func(int64, bool) (int64, Op) { return cost, Store })
}

func (u computeUse) Get(key int) bool {
	_, found := u.Compute(key, func(int64, bool) (int64, Op) { return 0, Keep })
	return found
}

// loadUse reads by GetOrLoad, from a store that has nothing.
type loadUse struct{ plainUse }

func (u loadUse) Get(key int) bool {
	_, err := u.GetOrLoad(context.Background(), key)
	return err == nil
}

// slowUse takes a millisecond for each read.
type slowUse struct{ plainUse }

func (u slowUse) Get(key int) bool {
	time.Sleep(time.Millisecond)
	return u.plainUse.Get(key)
}

func workloadCache(t *testing.T, size int, idleTTL time.Duration) plainUse {
	return plainUse{newCache(t, Config[int, int64]{
		MaxCost: int64(size) * workload.UsualCost,
		IdleTTL: idleTTL,
		Cost:    func(_ int, cost int64) int64 { return cost },
		Load:    func(context.Context, int) (int64, error) { return 0, ErrNotFound },
	})}
}

func wantLeadOnLRU(t *testing.T, w workload.Workload, size int, c workload.Cache) {
	t.Helper()
	seed := testseed.Seed(t)
	got := w.HitRatio(c, size, testseed.Fork(seed, 0))
	baseline := w.HitRatio(lru.New[int](int64(size)*workload.UsualCost), size, testseed.Fork(seed, 0))
	if t.Logf("%.1f%%, and LRU %.1f%%", got, baseline); got < baseline+leastLead(w.Name) {
		t.Errorf("want a lead of %v points at least", leastLead(w.Name))
	}
}

func TestWorkloads(t *testing.T) {
	if testing.Short() {
		t.Skip("counts hits on one goroutine")
	}
	sizes := []int{100, 600}
	if *workloadSize > 0 {
		sizes = []int{*workloadSize}
	}
	for _, w := range workload.Family {
		for _, size := range sizes {
			t.Run(fmt.Sprint(w.Name, "/", size), func(t *testing.T) { wantLeadOnLRU(t, w, size, workloadCache(t, size, 0)) })
		}
	}
}

func TestWorkloadsByOtherMethods(t *testing.T) {
	const size = 500
	chosen := regexp.MustCompile(`^(sessions, 50% live(, no login.*|, rewritten.*)?|tokens, lag 45%)$`)
	for name, open := range map[string]func(*testing.T) workload.Cache{
		"Compute":   func(t *testing.T) workload.Cache { return computeUse{workloadCache(t, size, 0)} },
		"GetOrLoad": func(t *testing.T) workload.Cache { return loadUse{workloadCache(t, size, 0)} },
		// So long that some ended sessions expire, and others are evicted.
		"IdleTTL": func(t *testing.T) workload.Cache { return slowUse{workloadCache(t, size, 5*size*time.Millisecond)} },
	} {
		for _, w := range workload.Family {
			if chosen.MatchString(w.Name) {
				t.Run(name+"/"+w.Name, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { wantLeadOnLRU(t, w, size, open(t)) })
				})
			}
		}
	}
}

// In a large cache the tuner follows a sample, and writers hand over their entries in batches.
func TestWorkloadsInALargerCache(t *testing.T) {
	if testing.Short() {
		t.Skip("counts hits on one goroutine")
	}
	const size = 10_000
	chosen := regexp.MustCompile(`^(sessions, 50% live|tokens, lag 80%, half redeemed|keys that fit, then tokens)$`)
	for _, w := range workload.Family {
		if chosen.MatchString(w.Name) {
			t.Run(w.Name, func(t *testing.T) { wantLeadOnLRU(t, w, size, workloadCache(t, size, 0)) })
		}
	}
}
