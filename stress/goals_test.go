package stress

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/internal/probe"
)

// goals are the events that a scenario is about, by name. It runs past its time
// until each has happened, so that a slow machine or -race cannot hollow it out.
type goals map[string]func() bool

const goalPatience = time.Minute

func (g goals) missed() (names []string) {
	for name, reached := range g {
		if !reached() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// over reports whether a scenario that was due to end at end may stop.
func (g goals) over(t *testing.T, end time.Time) bool {
	t.Helper()
	if t.Failed() || time.Now().Before(end) {
		return t.Failed()
	}
	missed := g.missed()
	if missed != nil && time.Since(end) > goalPatience {
		t.Errorf("the scenario never reached %q", missed)
	}
	return missed == nil || t.Failed()
}

// rises is reached when the counter has gained n from now.
func rises(counter *atomic.Int64, n int64) func() bool {
	target := counter.Load() + n
	return func() bool { return counter.Load() >= target }
}

// withRistretto adds the goal of evictions that ristretto's callbacks decide.
func (g goals) withRistretto() goals {
	g["evictions by ristretto"] = rises(&probe.RistrettoVictims, 100)
	return g
}

// withRebuild adds the goal of a filter that is replaced while it holds keys.
func (g goals) withRebuild() goals {
	g["a rebuild of the filter"] = rises(&probe.FilterRebuilds, 1)
	return g
}

// counter adds a goal, which is reached when the result has been raised.
func (g goals) counter(name string) *atomic.Int64 {
	n := new(atomic.Int64)
	g[name] = rises(n, 1)
	return n
}
