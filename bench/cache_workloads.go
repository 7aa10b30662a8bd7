package main

import (
	"context"
	"slices"
)

const (
	readsPerRound   = 1 << 19
	updatesPerRound = 1 << 18
	insertsPerRound = 1 << 17
	loadsPerRound   = 1 << 16

	bulkSize = 100

	zipf, uniform = true, false
)

// gets counts a miss as done, too.
func gets(c cache[string]) func([]string) int {
	return func(keys []string) int { c.get(keys); return len(keys) }
}

func sets(c cache[string]) func([]string) int { return c.set }

func setsAndGets(c cache[string]) func([]string) int { return c.setAndGet }

// mostlyGets makes one Set in ten operations.
func mostlyGets(c cache[string]) func([]string) int {
	return func(keys []string) int {
		for part := range slices.Chunk(keys, 10) {
			c.set(part[:1])
			c.get(part[1:])
		}
		return len(keys)
	}
}

func loads(ctx context.Context) action {
	return func(c cache[string]) func([]string) int {
		if c.load == nil {
			return nil
		}
		return func(keys []string) int { return c.load(ctx, keys) }
	}
}

func bulkLoads(c cache[string]) func([]string) int {
	if c.loadMany == nil {
		return nil
	}
	return func(keys []string) (done int) {
		for part := range slices.Chunk(keys, bulkSize) {
			done += c.loadMany(context.Background(), part)
		}
		return done
	}
}

func reading(name string, goroutines int, absentShare float64, zipf bool, act action) workload {
	return workload{name, filled, func(t *trial) []float64 {
		return t.time(goroutines, t.drawn(readsPerRound, absentShare, zipf), act)
	}}
}

func updating(name string, goroutines int, zipf bool, act action) workload {
	return workload{name, filled, func(t *trial) []float64 {
		return t.time(goroutines, t.drawn(updatesPerRound, 0, zipf), act)
	}}
}

func inserting(name string, start state, goroutines, perRound int, act action) workload {
	return workload{name, start, func(t *trial) []float64 { return t.time(goroutines, t.fresh(perRound), act) }}
}

// loadsInRequest passes a context that can be cancelled, as a request's can.
func loadsInRequest(t *trial) []float64 {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return t.time(1, t.fresh(loadsPerRound), loads(ctx))
}

// floodTail has one goroutine read while another sets new keys, and picks a figure of their times.
func floodTail(pick func(gets, sets []float64) float64) func(*trial) []float64 {
	return func(t *trial) []float64 {
		hot := t.drawn(updatesPerRound, 0, zipf)()
		return t.medians(t.fresh(updatesPerRound), func(c cache[string], fresh []string) float64 {
			defer c.wait()
			return pick(latencies(len(hot), func(i int) { c.get(hot[i:][:1]) }, func(i int) { c.set(fresh[i%len(fresh):][:1]) }))
		})
	}
}

// bytesWhenFilled measures each cache as it is filled, which later workloads need anyway.
func bytesWhenFilled(t *trial) []float64 {
	t.state = filled
	return each(t.peers, func(p cachePeer[string]) float64 {
		var c cache[string]
		bytes := heapOf(func() { c = filledCache(p, t.setup) })
		t.caches = append(t.caches, c)
		return bytes / float64(c.entries())
	})
}

// churn passes n new keys through a cache, and reads half of them once.
func churn(c cache[string], n int) {
	c.feed(func(keys []string) int { c.set(keys); return c.get(keys[:len(keys)/2]) }, stringKeys(span(absent, n)))
}

func bytesAfterChurn(p cachePeer[string], s setup) float64 {
	var c cache[string]
	bytes := heapOf(func() { c = filledCache(p, s); churn(c, 2*s.maxCost) })
	defer c.close()
	return bytes / float64(c.entries())
}

// alone is a workload for which no other cache is in the heap.
func alone(name string, measure func(cachePeer[string], setup) float64) workload {
	return workload{name, unopened, func(t *trial) []float64 {
		return each(t.peers, func(p cachePeer[string]) float64 { return measure(p, t.setup) })
	}}
}

var (
	miss       = reading("miss", 1, 1, zipf, gets)
	halfAbsent = reading("half hits, half misses", 1, 0.5, zipf, gets)
	hit        = reading("hit", 1, 0, zipf, gets)
	twoHit     = reading("hit, 2 goroutines", 2, 0, zipf, gets)
	uniformHit = reading("hit (uniform)", 1, 0, uniform, gets)
	update     = updating("update", 1, zipf, sets)
	twoUpdate  = updating("update, 2 goroutines", 2, zipf, sets)
	insert     = inserting("insert that evicts", flooded, 1, insertsPerRound, sets)
	halfHits   = cacheAside(50, 0.52)
	mostHits   = cacheAside(90, 0.925)
	newBytes   = workload{"bytes an entry, just filled", unopened, bytesWhenFilled}
	oldBytes   = alone("bytes an entry, after churn", bytesAfterChurn)
)

var serviceWorkloads = slices.Concat([]workload{
	newBytes, miss, reading("miss, 2 goroutines", 2, 1, zipf, gets), halfAbsent, hit,
	twoHit, uniformHit,
	reading("hit by GetOrLoad", 1, 0, zipf, loads(context.Background())),
	reading("hit by GetOrLoad, 2 goroutines", 2, 0, zipf, loads(context.Background())),
	reading("hit by GetOrLoadMany", 1, 0, zipf, bulkLoads),
	reading("hit by GetOrLoadMany, 2 goroutines", 2, 0, zipf, bulkLoads),
	update, twoUpdate,
	updating("update (uniform)", 1, uniform, sets),
	updating("update (uniform), 2 goroutines", 2, uniform, sets),
	updating("9 hits to 1 update, 16 goroutines", 16, zipf, mostlyGets),
	insert,
	inserting("insert that evicts, 2 goroutines", flooded, 2, insertsPerRound, sets),
	inserting("load of one key", flooded, 1, loadsPerRound, loads(context.Background())),
	inserting("load of one key, 2 goroutines", flooded, 2, loadsPerRound, loads(context.Background())),
	{"load of one key, context that can be cancelled", flooded, loadsInRequest},
	inserting("load of 100 keys a call", flooded, 1, loadsPerRound, bulkLoads),
	{"p99.9 of Get in a flood of Sets", flooded, floodTail(func(gets, _ []float64) float64 { return quantile(gets, 0.999) })},
	{"p99.9 of Set in that flood", flooded, floodTail(func(_, sets []float64) float64 { return quantile(sets, 0.999) })},
	{"p99.99 of Set in that flood", flooded, floodTail(func(_, sets []float64) float64 { return quantile(sets, 0.9999) })},
}, halfHits, mostHits, []workload{
	inserting("insert that evicts, and a read of it", floodedHot, 1, insertsPerRound, setsAndGets),
	inserting("insert that evicts, and a read of it, 2 goroutines", floodedHot, 2, insertsPerRound, setsAndGets),
	oldBytes,
})

var plainWorkloads = []workload{newBytes, miss, halfAbsent, hit, uniformHit, update, twoUpdate, insert}

var largeWorkloads = []workload{
	newBytes, miss, hit, update, twoUpdate,
	inserting("insert that evicts", filled, 1, insertsPerRound, sets),
}
