package stress

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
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

// manyEvictions is enough to show that a cache has been full for a while.
const manyEvictions = 1000

// firstFilterSlots is the size of the filter that a stripe starts with.
var firstFilterSlots = sync.OnceValue(func() int {
	c, err := cachefilter.New(cachefilter.Config[int, int]{MaxCost: 1})
	if err != nil {
		panic(err)
	}
	defer c.Close()
	c.Set(0, 0, 1)
	return c.Stats().Filter.Slots
})

// rebuilt reports whether a stripe has replaced its first filter by a larger one.
func rebuilt(s cachefilter.Stats) bool { return s.Filter.Slots > s.Filter.Segments*firstFilterSlots() }

// withEvictions adds the goal of a cache that has been full for a while.
func (g goals) withEvictions(stats func() cachefilter.Stats) goals {
	g["many evictions"] = func() bool { return stats().Evictions >= manyEvictions }
	return g
}

// withRebuild adds the goal of a filter that is replaced while it holds keys.
func (g goals) withRebuild(stats func() cachefilter.Stats) goals {
	g["a rebuild of the filter"] = func() bool { return rebuilt(stats()) }
	return g
}

// counter adds a goal, which is reached when the result has been raised.
func (g goals) counter(name string) *atomic.Int64 {
	n := new(atomic.Int64)
	g[name] = func() bool { return n.Load() > 0 }
	return n
}
