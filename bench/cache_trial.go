package main

import (
	"log"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
)

// A workload is a row of a table.
type workload struct {
	name    string
	start   state
	measure func(*trial) []float64 // a figure for each peer; less is better
}

// A state is what the caches have been through when a workload starts.
type state int

const (
	unopened   state = iota // the workload opens its own
	filled                  // they hold the keys numbered from 0, and have evicted none
	flooded                 // new keys, never read, have been displacing others
	floodedHot              // the same, and every key was read once
)

// A trial is the peers' caches of one size, on which workloads run in turn.
type trial struct {
	*suite
	setup    setup
	peers    []cachePeer[string]
	caches   field[string]
	state    state
	workload string
	used     int // how many of the keys from absent on have been handed out

	drawsFor int // the percentage of hits for which draw has warmed the caches
	draw     func(n int) []string
}

// enter keeps the caches if they are already in that state, since filling them takes long.
func (t *trial) enter(start state) {
	if start == t.state {
		return
	}
	t.caches.close()
	t.caches, t.state = nil, start
	if start == unopened {
		return
	}
	n := t.setup.maxCost
	if start != filled {
		n += n / 4
	}
	t.caches = openAll(t.peers, t.setup)
	for _, c := range t.caches {
		write := c.set
		if start == floodedHot {
			write = c.setAndGet
		}
		c.feed(write, stringKeys(span(0, n)))
	}
}

// filledCache returns a cache with the keys numbered from 0, which only it holds.
func filledCache(p cachePeer[string], s setup) cache[string] {
	c := p.open(s)
	c.feed(c.set, stringKeys(span(0, s.maxCost)))
	return c
}

// A keySource gives the keys of a round.
type keySource func() []string

// drawn gives the same requests each time.
func (t *trial) drawn(n int, absentShare float64, zipf bool) keySource {
	keys := stringKeys(requests(t.scaled(n), t.setup.maxCost, absentShare, zipf))
	return func() []string { return keys }
}

// fresh gives keys that no cache has seen.
func (t *trial) fresh(n int) keySource {
	return func() []string {
		t.used += t.scaled(n)
		return stringKeys(span(2*absent+t.used-t.scaled(n), t.scaled(n)))
	}
}

// medians lets the caches take turns, and returns the median of each one's figures.
func (t *trial) medians(keys keySource, measure func(c cache[string], keys []string) float64) []float64 {
	figures := make([][]float64, len(t.caches))
	runtime.GC()
	for range t.roundsOr(defaultRounds) {
		round := keys()
		for i, c := range t.caches {
			figures[i] = append(figures[i], measure(c, round))
		}
	}
	return each(figures, func(f []float64) float64 { return quantile(f, 0.5) })
}

// An action is an operation of a cache, or nil if the cache lacks it.
type action func(cache[string]) func(keys []string) (done int)

// time returns the wall-clock ns for each key that was done, with the final wait.
// So a Set that ristretto drops does not count.
func (t *trial) time(goroutines int, keys keySource, act action) []float64 {
	return t.medians(keys, func(c cache[string], keys []string) float64 { return timeOn(c, goroutines, keys, act) })
}

func timeOn(c cache[string], goroutines int, keys []string, act action) float64 {
	do := act(c)
	if do == nil {
		return none
	}
	var done atomic.Int64
	ns := timed(1, func() {
		inParallel(goroutines, len(keys), func(from, to int) { done.Add(int64(do(keys[from:to]))) })
		c.wait()
	})
	return ns / float64(done.Load())
}

// warnOfLosses tells of a cache whose "hits" would partly be misses.
func (t *trial) warnOfLosses() {
	for i, c := range t.caches {
		if n := c.entries(); n < t.setup.maxCost*99/100 {
			log.Printf("after %q, %s holds only %d of %d entries", t.workload, t.peers[i].name, n, t.setup.maxCost)
		}
	}
}

// A result is a workload's figures at one size.
type result struct {
	workload string
	entries  int
	figures  []float64
}

// compare runs the chosen workloads at each size.
func (s *suite) compare(config setup, peers []cachePeer[string], sizes []int, workloads []workload) (results []result) {
	for _, config.maxCost = range sizes {
		t := trial{suite: s, setup: config, peers: peers}
		for _, w := range workloads {
			if t.workload = w.name; s.rows.matches(w.name) {
				t.enter(w.start)
				results = append(results, result{w.name, config.maxCost, w.measure(&t)})
				t.warnOfLosses()
			}
		}
		t.enter(unopened)
	}
	return results
}

// comparison is the table of results. Its last column is the second peer's figure over ours.
func comparison(corner string, names []string, results []result) string {
	heads := slices.Concat([]string{corner, "entries"}, names)
	if len(names) > 1 {
		heads = append(heads, names[1]+" ÷ ours")
	}
	t := newTable(heads...)
	for _, r := range results {
		cells := append([]string{short(r.entries)}, each(r.figures, number)...)
		if len(names) > 1 {
			cells = append(cells, ratio(r.figures[1]/r.figures[0]))
		}
		t.row(r.workload, cells...)
	}
	return t.String()
}

// ratio puts a loss in bold.
func ratio(theirsOverOurs float64) string {
	switch {
	case math.IsInf(theirsOverOurs, 0):
		return number(none)
	case theirsOverOurs < 0.01:
		return "**< 0.01**"
	case theirsOverOurs < 0.995:
		return "**" + number(theirsOverOurs) + "**"
	}
	return number(theirsOverOurs)
}
