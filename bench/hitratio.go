package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/cuckoocache/cuckoocache/internal/lru"
	"github.com/cuckoocache/cuckoocache/internal/trace"
)

// A replay is the requests of a trace, with their costs.
type replay struct {
	keys     []string
	costs    []int // nil: 1 each
	meanCost int
}

func replayOf(t *trace.Trace) replay {
	r, total := replay{keys: each(t.Requests, func(id int32) string { return t.Keys[id] })}, 0
	if t.Layout.Cost != "" {
		r.costs = each(span(0, len(r.keys)), func(i int) int { total += int(t.Cost(i)); return int(t.Cost(i)) })
		r.meanCost = total / len(r.keys)
	}
	return r
}

// A tracePlan is a trace and the sizes at which to replay it.
type tracePlan struct {
	name  string
	sizes []int
	read  func(s *suite, size int) replay
}

func fromFile(name string, sizes ...int) tracePlan {
	return fromTable(name, ".txt.gz", trace.Layout{}, sizes)
}

func fromTable(name, extension string, layout trace.Layout, sizes []int) tracePlan {
	return tracePlan{name, sizes, func(s *suite, _ int) replay {
		t := trace.Trace{Layout: layout}
		check(t.ReadFile(filepath.Join(s.traces, name+extension)))
		return replayOf(&t)
	}}
}

// adaptSize has lines of "time id bytes".
func adaptSize(costField string, sizes ...int) tracePlan {
	return fromTable("adaptsize", ".columns.gz", trace.Layout{Key: "2", Cost: costField}, sizes)
}

// madeUp makes a trace of 100 requests for each entry of the cache.
func madeUp(name string, generate func(rng *rand.Rand, requests, entries int) *trace.Trace) tracePlan {
	return tracePlan{name, []int{500, 3000}, func(_ *suite, entries int) replay {
		return replayOf(generate(rand.New(rand.NewPCG(2, 2)), 100*entries, entries))
	}}
}

var traceGroups = []struct {
	name, unit string
	traces     []tracePlan
}{
	{"service", "entries", []tracePlan{
		fromFile("web07", 300, 1000, 4000),
		fromFile("orm-busy", 300, 1000, 5000),
		fromFile("nasa-19950801", 30, 100, 500),
		adaptSize("", 300, 2000, 8000),
	}},
	{"storage", "entries", []tracePlan{
		fromFile("w106", 500, 2000, 8000),
		fromFile("gli", 250, 750, 1500),
		fromFile("multi3", 500, 1500, 4000),
	}},
	{"sizes as costs", "bytes", []tracePlan{adaptSize("3", 1_000_000, 4_000_000, 16_000_000, 64_000_000)}},
	{"synthetic", "entries", []tracePlan{
		madeUp("Zipf 0.9", func(rng *rand.Rand, n, size int) *trace.Trace { return trace.Zipf(rng, n, 100*size, 0.9) }),
		madeUp("a hot set that shifts", func(rng *rand.Rand, n, size int) *trace.Trace { return trace.Shifting(rng, n, 5*size, 0.9, 4) }),
		madeUp("keys that fit, replaced wholesale", func(rng *rand.Rand, n, size int) *trace.Trace { return trace.Shifting(rng, n, size*9/10, 0, 10) }),
		madeUp("a loop of 1.25 times the size", func(_ *rand.Rand, n, size int) *trace.Trace { return trace.Loop(n, size*5/4) }),
		madeUp("a loop of twice the size", func(_ *rand.Rand, n, size int) *trace.Trace { return trace.Loop(n, 2*size) }),
		madeUp("a loop of 3 times the size", func(_ *rand.Rand, n, size int) *trace.Trace { return trace.Loop(n, 3*size) }),
	}},
}

// lruCache has only what hit ratios need.
func lruCache[K comparable]() cachePeer[K] {
	return cachePeer[K]{"LRU", func(s setup) cache[K] {
		c := lru.New[K](int64(s.maxCost))
		return cache[K]{
			get:   func(keys []K) int { return count(keys, c.Get) },
			put:   func(key K, cost int) { c.Set(key, int64(cost)) },
			del:   func(keys []K) { count(keys, func(k K) bool { c.Del(k); return true }) },
			wait:  func() {},
			close: func() {},
		}
	}}
}

// through returns the percentage of the requests that hit.
func (r replay) through(c cache[string]) float64 {
	hits := 0
	for i, key := range r.keys {
		if c.get(r.keys[i:][:1]) == 1 {
			hits++
			continue
		}
		cost := 1
		if r.costs != nil {
			cost = r.costs[i]
		}
		c.put(key, cost)
		c.wait()
	}
	return 100 * float64(hits) / float64(len(r.keys))
}

// hitRatios returns each cache's hit ratio: of a short trace, the median of three.
func (s *suite) hitRatios(peers []cachePeer[string], r replay, maxCost int) []float64 {
	rounds := 1
	if len(r.keys) < 100_000 {
		rounds = 3
	}
	return each(r.repeated(peers, maxCost, s.roundsOr(rounds)), func(ratios []float64) float64 { return quantile(ratios, 0.5) })
}

// repeated returns each cache's hit ratio in each round. They take turns, since
// the machine's load decides how many reads ristretto drops.
func (r replay) repeated(peers []cachePeer[string], maxCost, rounds int) [][]float64 {
	ratios := make([][]float64, len(peers))
	for range rounds {
		for i, p := range peers {
			c := p.open(setup{maxCost: maxCost, replay: true, meanCost: r.meanCost})
			ratios[i] = append(ratios[i], r.through(c))
			c.close()
		}
	}
	return ratios
}

func (s *suite) hitRatio() (string, error) {
	if s.traces == "" {
		return "", fmt.Errorf("%w: no -traces", errSkipped)
	}
	peers := s.chosen(append(slices.Clone(stringCaches), lruCache[string]()))
	names := namesOf(peers)
	t := newTable(slices.Concat([]string{"hit ratio, %", "size"}, names, []string{"our lead on " + names[min(1, len(names)-1)]})...)
	row := func(name, size string, ratios []float64) {
		t.row(name, slices.Concat([]string{size}, each(ratios, number), []string{lead(ratios[0] - ratios[min(1, len(ratios)-1)])})...)
	}
	var panels []panel
	for _, group := range traceGroups {
		sums, points := make([]float64, len(peers)), 0
		for _, plan := range group.traces {
			if !s.rows.matches(group.name + ": " + plan.name) {
				continue
			}
			for _, size := range s.sizesOr(plan.sizes...) {
				ratios := s.hitRatios(peers, plan.read(s, size), size)
				row(plan.name, fmt.Sprint(size, " ", group.unit), ratios)
				points++
				for i := range sums {
					sums[i] += ratios[i]
				}
			}
		}
		if points > 0 {
			means := each(sums, func(sum float64) float64 { return sum / float64(points) })
			row("**mean: "+group.name+"**", "", means)
			panels = append(panels, panel{group.name, names, means})
		}
	}
	s.charts["hit-ratio.svg"] = barChart("Mean hit ratio: %, higher is better", 2, panels)
	return t.String(), nil
}

// lead puts a loss in bold.
func lead(points float64) string {
	text := fmt.Sprintf("%+.1f", points)
	if points <= -0.05 {
		return "**" + text + "**"
	}
	return text
}
