// Package prom exports the Stats of caches to Prometheus.
//
// Every metric starts with cuckoocache_ and has a "cache" label. The lookup
// counters stay at zero unless the cache has Config.Metrics set, as do all the
// counters of a [cachefilter.Ristretto]. The guard's metrics appear only for a
// cache with a Source. docs/metrics.md lists them all.
package prom

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A Cache is a [cachefilter.Cache] or a [cachefilter.Ristretto], of any key and value type.
type Cache interface {
	Stats() cachefilter.Stats
}

// NewCollector returns a collector for caches, by name. It reads their Stats at
// each scrape. Collectors for different names can share a registry.
func NewCollector(caches map[string]Cache) prometheus.Collector {
	return collector(maps.Clone(caches))
}

type collector map[string]Cache

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for name := range c {
		// A guard that is on, so that its metrics are listed too.
		for _, s := range samples(cachefilter.Stats{Guard: guard.Stats{State: guard.Trusted}}) {
			out <- s.desc(name)
		}
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for name, cache := range c {
		for _, s := range samples(cache.Stats()) {
			desc := s.desc(name)
			metric, err := prometheus.NewConstMetric(desc, s.kind, s.value, s.labelValues...)
			if err != nil {
				metric = prometheus.NewInvalidMetric(desc, err)
			}
			out <- metric
		}
	}
}

// A sample is one line of a scrape.
type sample struct {
	name, help          string
	kind                prometheus.ValueType
	value               float64
	labels, labelValues []string
}

func (s sample) desc(cache string) *prometheus.Desc {
	return prometheus.NewDesc("cuckoocache_"+s.name, s.help, s.labels, prometheus.Labels{"cache": cache})
}

func (s sample) with(label, value string) sample {
	s.labels, s.labelValues = append(s.labels, label), append(s.labelValues, value)
	return s
}

func counter[T uint64 | float64](name string, value T, help string) sample {
	return sample{name: name + "_total", help: help, kind: prometheus.CounterValue, value: float64(value)}
}

func gauge[T int | int64 | float64](name string, value T, help string) sample {
	return sample{name: name, help: help, kind: prometheus.GaugeValue, value: float64(value)}
}
