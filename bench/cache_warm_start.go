package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cuckoocache/cuckoocache/internal/trace"
)

// warmStart deploys in the middle of a trace, and measures the minute after.
func (s *suite) warmStart() (string, error) {
	if s.traces == "" {
		return "", fmt.Errorf("%w: no -traces", errSkipped)
	}
	madeUp := func(entries int) replay {
		return replayOf(trace.Zipf(rand.New(rand.NewPCG(2, 2)), 12*entries, 10*entries, 0.9))
	}
	t := newTable("hit ratio of the first minute, %", "entries", "requests a second", "cache", "cold", "hottest tenth", "any tenth", "all keys", "no restart")
	for _, plan := range []struct {
		name               string
		entries, perSecond int
		replay
	}{
		{"web07", 4000, 100, fromFile("web07").read(s, 0)},
		{"w106", 8000, 1000, fromFile("w106").read(s, 0)},
		{"synthetic: Zipf 0.9", 10_000, 100, madeUp(10_000)},
		{"synthetic: Zipf 0.9", 100_000, 1000, madeUp(100_000)},
	} {
		half := len(plan.keys) / 2
		before, minute := replay{keys: plan.keys[:half]}, replay{keys: plan.keys[half:][:60*plan.perSecond]}
		for _, p := range s.chosen(oursAndOtter) {
			ratios := restarts(p, setup{maxCost: plan.entries, replay: true}, before, minute)
			t.row(plan.name, append([]string{short(plan.entries), fmt.Sprint(plan.perSecond), p.name}, each(ratios, number)...)...)
		}
	}
	return t.String(), nil
}

// restarts returns the hit ratio of a new cache for each choice of keys to load first, and then the old cache's.
func restarts(p cachePeer[string], config setup, before, minute replay) []float64 {
	old := p.open(config)
	defer old.close()
	before.through(old)
	hottest := slices.Collect(old.hottest)
	shuffled, tenth := slices.Clone(hottest), len(hottest)/10
	rand.New(rand.NewPCG(3, 3)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })

	return append(each([][]string{nil, hottest[:tenth], shuffled[:tenth], hottest}, func(saved []string) float64 {
		c := p.open(config)
		defer c.close()
		c.feed(func(keys []string) int { return c.loadMany(context.Background(), keys) }, saved)
		return minute.through(c)
	}), minute.through(old))
}
