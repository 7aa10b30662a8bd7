package prom_test

import (
	"context"
	"fmt"
	"iter"
	"log"
	"strings"
	"testing"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/prom"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleNewCollector() {
	users, err := cachefilter.New(cachefilter.Config[int, string]{MaxCost: 1000, Metrics: true})
	if err != nil {
		log.Fatal(err)
	}
	defer users.Close()

	registry := prometheus.NewRegistry()
	fmt.Println(registry.Register(prom.NewCollector(map[string]prom.Cache{"users": users})))
	// Output: <nil>
}

func TestNamedCachesPassLintAndReportTheirOwnFigures(t *testing.T) {
	plain, err := cachefilter.New(cachefilter.Config[string, int]{MaxCost: 10, Metrics: true})
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	guarded, err := cachefilter.New(cachefilter.Config[int, int]{
		MaxCost: 10,
		Load:    func(context.Context, int) (int, error) { return 0, cachefilter.ErrNotFound },
		Source: guard.SoleWriter(func(context.Context) iter.Seq2[int, error] {
			return func(func(int, error) bool) {}
		}),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer guarded.Close()
	if err := guarded.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	plain.Set("k", 1, 3)
	plain.Set("too large", 1, 11)
	plain.Get("k")
	_, _ = guarded.GetOrLoad(t.Context(), 1)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(
		prom.NewCollector(map[string]prom.Cache{"plain": plain, `"guarded"`: guarded}),
		prom.NewCollector(map[string]prom.Cache{"again": plain}),
	)
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
	const want = `
# HELP cuckoocache_hits_total Lookups that found a value.
# TYPE cuckoocache_hits_total counter
cuckoocache_hits_total{cache="\"guarded\""} 0
cuckoocache_hits_total{cache="again"} 1
cuckoocache_hits_total{cache="plain"} 1
# HELP cuckoocache_cost_added_total Total cost of the values stored.
# TYPE cuckoocache_cost_added_total counter
cuckoocache_cost_added_total{cache="\"guarded\""} 0
cuckoocache_cost_added_total{cache="again"} 3
cuckoocache_cost_added_total{cache="plain"} 3
# HELP cuckoocache_refusals_total Values that were not stored.
# TYPE cuckoocache_refusals_total counter
cuckoocache_refusals_total{cache="\"guarded\""} 0
cuckoocache_refusals_total{cache="again"} 1
cuckoocache_refusals_total{cache="plain"} 1
# HELP cuckoocache_guard_queries_saved_total Loads that the guard made needless.
# TYPE cuckoocache_guard_queries_saved_total counter
cuckoocache_guard_queries_saved_total{cache="\"guarded\""} 1
# HELP cuckoocache_guard_reason_info Why the guard is not trusted, or none. The log has the details.
# TYPE cuckoocache_guard_reason_info gauge
cuckoocache_guard_reason_info{cache="\"guarded\"",reason="none"} 1
`
	err = testutil.GatherAndCompare(registry, strings.NewReader(want),
		"cuckoocache_cost_added_total", "cuckoocache_refusals_total",
		"cuckoocache_hits_total", "cuckoocache_guard_queries_saved_total", "cuckoocache_guard_reason_info")
	if err != nil {
		t.Error(err)
	}
}

func TestARistrettoReportsWhatItsFilterSaves(t *testing.T) {
	c, err := cachefilter.NewRistretto(&ristretto.Config[string, int]{NumCounters: 100, MaxCost: 1000, BufferItems: 64, Metrics: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.Get("absent")
	const want = `
# HELP cuckoocache_shortcuts_total Misses that the filter answered alone.
# TYPE cuckoocache_shortcuts_total counter
cuckoocache_shortcuts_total{cache="blocks"} 1
`
	collector := prom.NewCollector(map[string]prom.Cache{"blocks": c})
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want), "cuckoocache_shortcuts_total"); err != nil {
		t.Error(err)
	}
}
