package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file has the workload that most services have: Get, and Set after a miss.

const asideName = "Get, and Set after a miss, "

func getsOrSets(c cache[string]) func([]string) int {
	return func(keys []string) int { c.getOrSet(keys); return len(keys) }
}

// zipfDraws gives new requests each time, by Zipf's law, over so many keys that the
// most popular ones, which fill the cache, get the given share of them.
func (t *trial) zipfDraws(topShare float64) func(n int) []string {
	const exponent = 1.01
	mass := func(keys float64) float64 { return 1 - math.Pow(keys+0.5, 1-exponent) + (exponent-1)*0.58 }
	size := float64(t.setup.maxCost)
	keys := size
	for mass(size)/mass(keys) > topShare {
		keys *= 1.05
	}
	ranks := rand.NewZipf(rand.New(rand.NewPCG(3, uint64(size))), exponent, 1, uint64(keys))
	return func(n int) []string {
		return stringKeys(each(span(0, n), func(int) int { return int(ranks.Uint64()) }))
	}
}

// cacheAside returns the rows for a workload with about so many percent of hits. No
// policy knows the most popular keys for sure, so their share is a little more.
func cacheAside(hitPercent int, topShare float64) []workload {
	name := fmt.Sprintf("%s%d%% hits", asideName, hitPercent)
	warm := func(measure func(t *trial, keys keySource) []float64) func(*trial) []float64 {
		return func(t *trial) []float64 {
			if t.drawsFor != hitPercent {
				t.drawsFor, t.draw = hitPercent, t.zipfDraws(topShare)
				keys := t.draw(max(6*t.setup.maxCost, t.scaled(readsPerRound)))
				for _, c := range t.caches {
					c.feed(c.getOrSet, keys)
				}
			}
			return measure(t, func() []string { return t.draw(t.scaled(updatesPerRound)) })
		}
	}
	rows := onOneAndTwo(func(suffix string, goroutines int) workload {
		return workload{name + suffix, flooded, warm(func(t *trial, keys keySource) []float64 { return t.time(goroutines, keys, getsOrSets) })}
	})
	return append(rows, workload{name + ": misses, %", flooded, warm(func(t *trial, keys keySource) []float64 {
		return t.medians(keys, func(c cache[string], keys []string) float64 {
			return 100 - 100*float64(c.getOrSet(keys))/float64(len(keys))
		})
	})})
}

// onRealTraces replays the traces of services, each at the middle one of its sizes.
func (s *suite) onRealTraces(peers []cachePeer[string]) (results []result) {
	if s.traces == "" || s.sizes != nil {
		return nil
	}
	for _, plan := range traceGroups[0].traces {
		size := plan.sizes[len(plan.sizes)/2]
		keys := each(plan.read(s, size).keys, strings.Clone)
		keys = slices.Repeat(keys, 1+updatesPerRound/len(keys))
		results = append(results, s.compare(asService, peers, []int{size}, onOneAndTwo(func(suffix string, goroutines int) workload {
			return workload{asideName + plan.name + suffix, filled, func(t *trial) []float64 {
				return t.time(goroutines, func() []string { return keys }, getsOrSets)
			}}
		}))...)
	}
	return results
}
