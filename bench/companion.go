package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// companionCache is ristretto with a filter beside it.
//
//go:noinline
func companionCache[K ristretto.Key]() cachePeer[K] {
	return cachePeer[K]{"with the filter", func(s setup) cache[K] {
		c := must(cachefilter.NewRistretto(ristrettoConfig[K](s)))
		return cache[K]{
			get:   func(keys []K) int { return count(keys, func(k K) bool { _, ok := c.Get(k); return ok }) },
			set:   func(keys []K) int { return count(keys, func(k K) bool { return c.SetWithTTL(k, 1, 1, s.ttl) }) },
			put:   func(key K, cost int) { c.Set(key, cost, int64(cost)) },
			del:   func(keys []K) { count(keys, func(k K) bool { c.Del(k); return true }) },
			wait:  c.Wait,
			close: c.Close,
		}
	}}
}

func companionPeers[K ristretto.Key]() []cachePeer[K] {
	return []cachePeer[K]{companionCache[K](), ristrettoCache[K]()}
}

// A companionPair is a full ristretto with the filter, and one without.
type companionPair[K ristretto.Key] struct {
	*suite
	caches  field[K]
	entries int
	keysOf  func(ids []int) []K
}

func newCompanionPair[K ristretto.Key](s *suite, config setup, keysOf func([]int) []K) companionPair[K] {
	p := companionPair[K]{s, openAll(companionPeers[K](), config), config.maxCost, keysOf}
	for _, c := range p.caches {
		c.feed(c.set, keysOf(span(0, p.entries)))
	}
	return p
}

// race gives each cache the next n of the keys in each round, and returns their times.
func (p companionPair[K]) race(rounds, n int, idsOf func(n int) []int, run func(cache[K], []K)) (filtered, bare float64) {
	rounds, n = p.roundsOr(rounds), p.scaled(n)
	keys := p.keysOf(idsOf(rounds * n))
	times := race(rounds, n, each(p.caches, func(c cache[K]) func() {
		left := keys
		return func() { run(c, left[:n]); left = left[n:] }
	})...)
	return times[0], times[1]
}

func (p companionPair[K]) drawn(absentShare float64) func(int) []int {
	return func(n int) []int { return requests(n, p.entries, absentShare, true) }
}

// gets makes the rounds of a large cache long, since each starts with the other
// cache in the processor's, and short ones would mostly time fetching it back.
// A small cache gets many short rounds, which evens out the machine's noise.
func (p companionPair[K]) gets(absentShare float64, goroutines int) (filtered, bare float64) {
	n := min(8*p.entries, lookups)
	return p.race(min(max(4*lookups/n, 9), 51), n, p.drawn(absentShare), func(c cache[K], keys []K) {
		inParallel(goroutines, len(keys), func(from, to int) { c.get(keys[from:to]) })
	})
}

func speedUp(filtered, bare float64) string {
	return fmt.Sprintf("%s (%s / %s)", ratio(bare/filtered), number(filtered), number(bare))
}

func companionRow[K ristretto.Key](s *suite, t *table, name string, config setup, keysOf func([]int) []K) {
	if !s.rows.matches(name) {
		return
	}
	p := newCompanionPair(s, config, keysOf)
	defer p.caches.close()
	const writes = 10_000 // in a round: ristretto's buffer holds them all
	t.row(name, short(p.entries),
		speedUp(p.gets(1, 1)), speedUp(p.gets(0.5, 1)), speedUp(p.gets(0, 1)),
		speedUp(p.race(9, writes, p.drawn(0), func(c cache[K], keys []K) { c.set(keys); c.wait() })),
		speedUp(p.race(9, writes, p.drawn(1), func(c cache[K], keys []K) { c.del(keys); c.wait() })),
		speedUp(p.race(9, writes, p.drawn(1), func(c cache[K], keys []K) { c.set(keys); c.wait() })))
}

func (s *suite) companion() (string, error) {
	t := newTable("times as fast (ns with the filter / without)", "entries",
		"Get miss", "Get, half absent", "Get hit", "Set, stored key", "Del, absent key", "Set, new key")
	for _, n := range s.sizesOr(10_000, 1_000_000) {
		plain, service := setup{maxCost: n}, asService
		service.maxCost = n
		companionRow(s, t, "string", plain, stringKeys)
		companionRow(s, t, "uint64", plain, func(ids []int) []uint64 { return each(ids, scramble) })
		companionRow(s, t, "[]byte", plain, func(ids []int) [][]byte { return byteKeys(ids, keySize) })
		companionRow(s, t, "string, TTL and Metrics", service, stringKeys)

		plain.counters = s.scaled(10_000_000) // for the small cache far too many
		if n >= plain.counters/10 {
			plain.counters = s.scaled(10_000)
		}
		companionRow(s, t, "string, NumCounters "+short(plain.counters), plain, stringKeys)
	}
	return t.String(), nil
}

// companionPays gives the speed at each share of misses, the time that a change
// of workload goes unnoticed, and the price in memory.
func (s *suite) companionPays() (string, error) {
	return s.companionShares() + "\n" + s.companionChanges() + "\n" + s.companionMemory(), nil
}

func (s *suite) companionShares() string {
	shares := []float64{0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 1}
	t := newTable(slices.Concat([]string{"Get, times as fast, by share of misses"}, each(shares, percent))...)
	for _, n := range s.sizesOr(10_000, 1_000_000) {
		p := newCompanionPair(s, setup{maxCost: n}, stringKeys)
		for _, goroutines := range []int{1, 2} {
			if name := fmt.Sprintf("%s entries, goroutines: %d", short(n), goroutines); s.rows.matches(name) {
				t.row(name, each(shares, func(share float64) string {
					filtered, bare := p.gets(share, goroutines)
					return ratio(bare / filtered)
				})...)
			}
		}
		p.caches.close()
	}
	return t.String()
}

func (s *suite) companionChanges() string {
	t := newTable("Gets until a change in the share of misses is noticed", "goroutines", "median", "most")
	for _, change := range [][2]float64{{0, 1}, {0.05, 0.5}, {1, 0.05}, {0.5, 0.1}} {
		for _, goroutines := range []int{1, 2} {
			if name := percent(change[0]) + " to " + percent(change[1]); s.rows.matches(name) {
				gets := each(span(0, s.roundsOr(21)), func(trial int) float64 {
					return getsToNotice(change[0], change[1], goroutines, 20_000+1000*trial)
				})
				t.row(name, fmt.Sprint(goroutines), number(quantile(gets, 0.5)), number(slices.Max(gets)))
			}
		}
	}
	return t.String()
}

// getsToNotice makes warmUp Gets at one share of misses. It then counts those at
// another, until Get starts or stops reading the filter as the change calls for.
func getsToNotice(from, to float64, goroutines, warmUp int) float64 {
	const entries, step, limit = 1000, 200, 50_000
	c := must(cachefilter.NewRistretto(ristrettoConfig[int](setup{maxCost: entries, metrics: true})))
	defer c.Close()
	for key := range entries {
		c.Set(key, 1, 1)
	}
	c.Wait()
	skipsFilter := func(keys []int) bool {
		before := c.Stats()
		inParallel(goroutines, len(keys), func(from, to int) {
			count(keys[from:to], func(key int) bool { _, ok := c.Get(key); return ok })
		})
		after := c.Stats()
		return after.Misses-before.Misses > after.Shortcuts-before.Shortcuts+after.FalsePositives-before.FalsePositives
	}
	skipsFilter(requests(warmUp, entries, from, true))
	keys := requests(limit, entries, to, true)
	for done := step; done <= limit; done += step {
		if skipsFilter(keys[done-step:done]) == (to < from) {
			return float64(done)
		}
	}
	return math.Inf(1)
}

func (s *suite) companionMemory() string {
	t := newTable("bytes an entry", "with the filter", "without", "the filter itself")
	for _, n := range s.sizesOr(10_000, 1_000_000) {
		name, config := short(n)+" entries", setup{maxCost: n}
		heaps := each(companionPeers[string](), func(peer cachePeer[string]) float64 {
			var c cache[string]
			defer func() { c.close() }()
			return heapOf(func() { c = filledCache(peer, config) }) / float64(n)
		})
		t.numbers(name, append(heaps, companionFilterBytes(config)/float64(n))...)
	}
	return t.String()
}

func companionFilterBytes(config setup) float64 {
	c := must(cachefilter.NewRistretto(ristrettoConfig[int](config)))
	defer c.Close()
	for key := range config.maxCost {
		for !c.Set(key, 1, 1) {
			c.Wait()
		}
	}
	return float64(c.FilterStats().Bytes)
}

func (s *suite) companionHitRatio() (string, error) {
	if s.traces == "" {
		return "", fmt.Errorf("%w: no -traces", errSkipped)
	}
	t := newTable("hit ratio, %", "entries", "with the filter", "without", "difference", "range without")
	for _, plan := range []tracePlan{
		fromFile("web07", 300, 1000, 4000), fromFile("orm-busy", 1000), fromFile("nasa-19950801", 30, 100, 500),
		fromFile("w106", 2000), fromFile("multi3", 500, 1500, 4000),
	} {
		if !s.rows.matches(plan.name) {
			continue
		}
		for _, size := range s.sizesOr(plan.sizes...) {
			ratios := plan.read(s, size).repeated(companionPeers[string](), size, s.roundsOr(41))
			filtered, bare := quantile(ratios[0], 0.5), quantile(ratios[1], 0.5)
			t.row(plan.name, fmt.Sprint(size), number(filtered), number(bare), lead(filtered-bare),
				number(slices.Min(ratios[1]))+" to "+number(slices.Max(ratios[1])))
		}
	}
	return t.String(), nil
}
