package main

import (
	"slices"
	"strings"
)

var cacheSizes = []int{10_000, 1_000_000}

func (s *suite) service() (string, error) {
	peers := s.chosen(stringCaches)
	results := s.compare(asService, peers, s.sizesOr(cacheSizes...), serviceWorkloads)
	s.served = results
	traced := s.onRealTraces(peers)
	s.charts["caches.svg"] = cacheChart(namesOf(peers), results, traced)
	return comparison("ns a key, with a TTL and metrics", namesOf(peers), append(results, traced...)), nil
}

// summary gives the main rows of section service again, as ratios.
func (s *suite) summary() (string, error) {
	if s.served == nil || s.isNarrowed() {
		return "", errSkipped
	}
	t := newTable("otter's time ÷ ours", "10k entries", "2 goroutines", "1M entries", "2 goroutines")
	for _, name := range []string{miss.name, hit.name, "hit by GetOrLoadMany", update.name, insert.name, halfHits[0].name, mostHits[0].name, "load of one key"} {
		var cells []string
		for _, r := range s.served {
			if strings.TrimSuffix(r.workload, ", 2 goroutines") == name {
				cells = append(cells, ratio(r.figures[1]/r.figures[0]))
			}
		}
		t.row(name, cells...)
	}
	return t.String(), nil
}

func cacheChart(names []string, results, traced []result) string {
	const columns = 4
	var panels []panel
	for _, titles := range []map[string]string{
		{miss.name: "miss", hit.name: "hit", update.name: "update", insert.name: "insert that evicts"},
		{halfHits[0].name: "Get+Set, 50% hits", mostHits[0].name: "Get+Set, 90% hits"},
	} {
		for _, r := range results {
			if title, ok := titles[r.workload]; ok {
				panels = append(panels, panel{short(r.entries) + ": " + title, names, r.figures})
			}
		}
	}
	for _, r := range traced {
		if name := strings.TrimPrefix(r.workload, asideName); !strings.Contains(name, "goroutines") {
			panels = append(panels, panel{"Get+Set, " + name, names, r.figures})
		}
	}
	return barChart("ns a call in full caches, with a TTL and metrics. Get+Set is a Get, and a Set after a miss. Shorter is better.", columns, panels)
}

// plain leaves out theine, which always counts its hits.
func (s *suite) plain() (string, error) {
	peers := s.chosen(stringCaches[:3])
	results := s.compare(setup{}, peers, s.sizesOr(cacheSizes...), plainWorkloads)
	return comparison("ns a key, with no TTL or metrics", namesOf(peers), results), nil
}

func (s *suite) large() (string, error) {
	peers, sizes := s.chosen(oursAndOtter), s.sizesOr(10_000_000)
	return comparison("ns a key", namesOf(peers), slices.Concat(
		prefixed("TTL and metrics", s.compare(asService, peers, sizes, largeWorkloads)),
		prefixed("neither", s.compare(setup{}, peers, sizes, largeWorkloads)))), nil
}

func prefixed(prefix string, results []result) []result {
	return each(results, func(r result) result { r.workload = prefix + ": " + r.workload; return r })
}
