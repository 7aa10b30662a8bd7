package main

import "slices"

var cacheSizes = []int{10_000, 1_000_000}

func (s *suite) service() (string, error) {
	peers := s.chosen(stringCaches)
	results := s.compare(asService, peers, s.sizesOr(cacheSizes...), serviceWorkloads)
	s.charts["caches.svg"] = cacheChart(namesOf(peers), results)
	return comparison("ns a key, with a TTL and metrics", namesOf(peers), results), nil
}

func cacheChart(names []string, results []result) string {
	titles := map[string]string{miss.name: "miss, ns", hit.name: "hit, ns", update.name: "update, ns", insert.name: "insert, ns", oldBytes.name: "bytes an entry"}
	var panels []panel
	for _, r := range results {
		if title, ok := titles[r.workload]; ok {
			panels = append(panels, panel{short(r.entries) + ": " + title, names, r.figures})
		}
	}
	return barChart("Full caches of 10k and 1M entries, with a TTL and metrics. Shorter is better.", len(titles), panels)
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
