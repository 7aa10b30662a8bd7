package main

import (
	"fmt"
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
func (p companionPair[K]) race(n int, idsOf func(n int) []int, run func(cache[K], []K)) (filtered, bare float64) {
	n = p.scaled(n)
	rounds := p.roundsOr(9)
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

// gets makes its rounds long, since each starts with the other cache in the
// processor's: at a million entries, short ones mostly time fetching the filter back.
func (p companionPair[K]) gets(absentShare float64) (filtered, bare float64) {
	return p.race(lookups, p.drawn(absentShare), func(c cache[K], keys []K) { c.get(keys) })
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
		speedUp(p.gets(1)), speedUp(p.gets(0.5)), speedUp(p.gets(0)),
		speedUp(p.race(writes, p.drawn(0), func(c cache[K], keys []K) { c.set(keys); c.wait() })),
		speedUp(p.race(writes, p.drawn(1), func(c cache[K], keys []K) { c.del(keys); c.wait() })),
		speedUp(p.race(writes, p.drawn(1), func(c cache[K], keys []K) { c.set(keys); c.wait() })))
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

// companionPays finds the share of misses at which the two are level, and the
// price in memory.
func (s *suite) companionPays() (string, error) {
	shares := []float64{0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9}
	heads := each(shares, percent)
	speeds := newTable(slices.Concat([]string{"Get, times as fast, by share of misses"}, heads, []string{"pays from"})...)
	memory := newTable("bytes an entry", "with the filter", "without", "the filter itself")
	for _, n := range s.sizesOr(10_000, 1_000_000) {
		name, config := short(n)+" entries", setup{maxCost: n}
		p := newCompanionPair(s, config, stringKeys)
		gains := each(shares, func(share float64) float64 { filtered, bare := p.gets(share); return bare / filtered })
		p.caches.close()
		paysFrom := number(none)
		for i := len(shares) - 1; i >= 0 && gains[i] >= 1; i-- {
			paysFrom = heads[i]
		}
		speeds.row(name, append(each(gains, ratio), paysFrom)...)

		heaps := each(companionPeers[string](), func(peer cachePeer[string]) float64 {
			var c cache[string]
			defer func() { c.close() }()
			return heapOf(func() { c = filledCache(peer, config) }) / float64(n)
		})
		memory.numbers(name, append(heaps, companionFilterBytes(config)/float64(n))...)
	}
	return speeds.String() + "\n" + memory.String(), nil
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
