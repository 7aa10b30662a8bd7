package stress

import (
	"flag"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/segmented"
)

var soakOps = flag.Int("soak", 4_000_000, "operations in each soak test")

const soakWorkers = 2

// soak runs the workers' operations in ten phases. After each it checks that
// the heap is flat since the first, that the filter is at most growth times as
// large, and that its rate is within the default.
func soak(t *testing.T, workers []func(*rand.Rand), growth float64, stats func() segmented.Stats, contains func(uint64) bool) {
	if testing.Short() {
		t.Skip("needs millions of operations")
	}
	const phases, probes = 10, 200_000
	var firstHeap uint64
	var first segmented.Stats
	for phase := range phases {
		var wg sync.WaitGroup
		for id, do := range workers {
			wg.Go(func() {
				for rng, n := newRand(phase*len(workers)+id), *soakOps/phases/len(workers); n > 0; n-- {
					do(rng)
				}
			})
		}
		wg.Wait()

		s, found := stats(), 0
		for probe := range uint64(probes) {
			if contains(1<<63 | uint64(phase)<<32 | probe) {
				found++
			}
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		if phase == 0 {
			firstHeap, first = m.HeapAlloc, s
		}
		rate := float64(found) / probes
		t.Logf("-seed %d, %d operations: heap %d, filter %d bytes, false positives %.4f%%", *seed, (phase+1)*(*soakOps/phases), m.HeapAlloc, s.Bytes, 100*rate)
		if m.HeapAlloc > firstHeap+firstHeap/4 || float64(s.Bytes) > growth*float64(first.Bytes) || rate > 0.001 {
			t.Fatal("not flat")
		}
	}
}

func TestSoakFilter(t *testing.T) {
	const keysEach = 50_000
	f := newFilter(t, segmented.Config{Capacity: 10_000})
	var workers []func(*rand.Rand)
	for id := range soakWorkers {
		o := newOwner(f, id, keysEach)
		for rng := newRand(id); len(o.held) < keysEach; {
			_ = o.add(rng)
		}
		workers = append(workers, func(rng *rand.Rand) {
			if err := o.step(rng); err != nil && !t.Failed() {
				t.Error(err)
			}
		})
	}
	soak(t, workers, 1.1, f.Stats, f.ContainsHash)
}

func TestSoakCache(t *testing.T) {
	const size = 10_000
	c := newCache(t, cachefilter.Config[uint64, uint64]{MaxCost: size, TTL: time.Hour})
	defer c.Close()
	churn := func(rng *rand.Rand) {
		key := rng.Uint64N(1 << rng.UintN(30)) // some keys are hot, and most never return
		switch got, ok := c.Get(key); {
		case ok && got != key && !t.Failed():
			t.Errorf("key %d has the value of key %d", key, got)
		case !ok:
			c.Set(key, key, 0)
		case rng.IntN(50) == 0:
			c.Del(key)
		}
	}
	// The stripes' shares of the keys wander, so over time each may grow by one step.
	const oneStep = 1.5
	soak(t, []func(*rand.Rand){churn, churn}, oneStep, func() segmented.Stats { c.Wait(); return c.Stats().Filter }, c.MayContain)
}
