package main

var cacheSizes = []int{10_000, 1_000_000}

func (s *suite) service() (string, error) {
	peers := s.chosen(stringCaches)
	results := s.compare(asService, peers, s.sizesOr(cacheSizes...), serviceWorkloads)
	return comparison("ns a key, with a TTL and metrics", namesOf(peers), results), nil
}

func (s *suite) plain() (string, error) {
	peers := s.chosen(stringCaches)
	results := s.compare(setup{}, peers, s.sizesOr(cacheSizes...), plainWorkloads)
	return comparison("ns a key, with no TTL or metrics", namesOf(peers), results), nil
}
