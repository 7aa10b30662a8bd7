package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"

	"github.com/cuckoocache/cuckoocache/internal/trace"
)

var realTraces = []struct {
	name  string
	sizes []int
}{
	{"web07", []int{300, 1000, 4000}},
	{"orm-busy", []int{300, 1000, 5000}},
	{"nasa-19950801", []int{30, 100, 500}},
}

// hitRatios returns each cache's median of three replays, in percent.
func hitRatios(requests *trace.Trace, entries int) []float64 {
	return each(stringCaches, func(peer cachePeer[string]) float64 {
		var ratios []float64
		for range 3 {
			c, hits := peer.open(entries), 0
			for _, id := range requests.Requests {
				if key := requests.Keys[id:][:1]; c.get(key) == 1 {
					hits++
				} else {
					c.set(key)
					c.wait()
				}
			}
			c.close()
			ratios = append(ratios, 100*float64(hits)/float64(len(requests.Requests)))
		}
		return quantile(ratios, 0.5)
	})
}

func (s *suite) hitRatio() (string, error) {
	if s.traces == "" {
		return "", fmt.Errorf("%w: no -traces", errSkipped)
	}
	t, sums := newCacheTable("hit ratio, %"), make([]float64, len(stringCaches))
	var panels []panel
	for _, real := range realTraces {
		var requests trace.Trace
		if err := requests.ReadFile(filepath.Join(s.traces, real.name+".txt.gz")); err != nil {
			return "", err
		}
		for _, entries := range real.sizes {
			p := panel{fmt.Sprintf("%s, %d entries", real.name, entries), stringCacheNames(), hitRatios(&requests, entries)}
			t.numbers(p.title, p.values...)
			panels = append(panels, p)
			for i, ratio := range p.values {
				sums[i] += ratio
			}
		}
	}
	t.numbers("**mean of the real traces**", each(sums, func(sum float64) float64 { return sum / float64(len(panels)) })...)
	s.charts["hit-ratio.svg"] = barChart("Hit ratio on real traces: %, higher is better", 3, panels)

	const entries = 1000
	rng, n := rand.New(rand.NewPCG(2, 2)), s.scaled(200_000)
	t.numbers("synthetic: Zipf 0.9", hitRatios(trace.Zipf(rng, n, 100*entries, 0.9), entries)...)
	t.numbers("synthetic: a hot set that shifts", hitRatios(trace.Shifting(rng, n, 5*entries, 0.9, 4), entries)...)
	t.numbers("synthetic: a loop of 1.25 times the size", hitRatios(trace.Loop(n, entries*5/4), entries)...)
	t.numbers("synthetic: a loop of 3 times the size", hitRatios(trace.Loop(n, 3*entries), entries)...)
	return t.String(), nil
}
