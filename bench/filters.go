package main

import (
	"fmt"
	"slices"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// The peers' tables have a power of two of slots. These sizes fill them to 90%.
const (
	smallFilter  = 1 << 14 * 9 / 10
	mediumFilter = 1 << 20 * 9 / 10
	largeFilter  = 1 << 25 * 9 / 10
	hugeFilter   = 1 << 26 * 9 / 10
)

// filterResult is in ns an operation.
type filterResult struct {
	name                  string
	add, contains, remove float64
	bits                  float64
	rate                  string
}

// fillRace returns the time to fill each peer, and leaves them full.
func fillRace(n, size int, peers []filterPeer) (filters []filter, results []filterResult) {
	rounds := min(max(10*lookups/n, 1), 11)
	filters, results = make([]filter, len(peers)), make([]filterResult, len(peers))
	adds := make([][]float64, len(peers))
	for range rounds {
		for i, peer := range peers {
			filters[i] = filter{}
			add := none
			heap := heapOf(func() {
				if filters[i] = peer.open(n); filters[i].add != nil {
					add = inChunks(n, size, func(keys [][]byte) { filters[i].add(keys) })
				}
			})
			adds[i] = append(adds[i], add)
			results[i] = filterResult{name: peer.name, add: quantile(adds[i], 0.5), remove: none, bits: 8 * heap / float64(n)}
		}
	}
	return filters, results
}

func (s *suite) compareFilters(n, size int, peers ...filterPeer) []filterResult {
	filters, results := fillRace(n, size, peers)
	probes := byteKeys(requests(s.scaled(lookups), n, 0.5, false), size)
	times := race(11, len(probes), each(filters, func(f filter) func() { return func() { f.contains(probes) } })...)

	stored, removes := byteKeys(span(0, min(n/2, len(probes))), size), make([][]float64, len(peers))
	for range 5 {
		for i, f := range filters {
			if f.remove != nil {
				removes[i] = append(removes[i], timed(len(stored), func() { f.remove(stored) }))
				f.add(stored)
			}
		}
	}
	for i, f := range filters {
		results[i].contains, results[i].rate = times[i], number(none)
		if f.add != nil {
			results[i].rate = s.falsePositives(func(ids []int) int { return f.contains(byteKeys(ids, size)) })
		}
		if f.remove != nil {
			results[i].remove = quantile(removes[i], 0.5)
		}
	}
	return results
}

// falsePositives looks up absent keys until enough of them are found to give the
// rate to about 15%, which it can down to a rate of 1e-6.
func (s *suite) falsePositives(countFound func(ids []int) int) string {
	const enough, mostRounds = 50, 64
	found, probes, n := 0, 0, s.scaled(lookups)
	for ; found < enough && probes < mostRounds*n; probes += n {
		found += countFound(span(absent+probes, n))
	}
	if found == 0 {
		return "none in " + short(probes)
	}
	return percent(float64(found) / float64(probes))
}

func newFilterTable() *table {
	return newTable("filter", "keys", "lookup, ns", "add, ns", "delete, ns", "bits a key", "false positives")
}

func (t *table) filters(n int, results []filterResult) {
	for _, r := range results {
		bits := r.bits
		if r.name == floorFilter.name {
			bits = none
		}
		t.row(r.name, short(n), number(r.contains), number(r.add), number(r.remove), number(bits), r.rate)
	}
}

func (s *suite) filters() (string, error) {
	t := newFilterTable()
	var panels []panel
	for _, size := range []int{smallFilter, mediumFilter, hugeFilter} {
		peers := []filterPeer{ourFilter, panmariFilter, lockedFilter, seiflotfyFilter, bloomFilter(fullRate), floorFilter}
		charted := len(peers)
		if size < hugeFilter {
			peers = append(peers, countingFilter)
		}
		n := s.scaled(size)
		results := s.compareFilters(n, keySize, peers...)
		t.filters(n, results)
		panels = append(panels, panel{short(n) + " keys",
			each(results[:charted], func(r filterResult) string { return r.name }),
			each(results[:charted], func(r filterResult) float64 { return r.contains })})
	}
	s.charts["filters.svg"] = barChart("Filter lookup, half present: ns, lower is better", 3, panels)
	return t.String(), nil
}

func configured(name string, c segmented.Config, growth int) filterPeer {
	return filterPeer{name, func(n int) filter {
		c.Capacity, c.MaxCapacity = max(n/growth, 1), n
		return newSegmented(c)
	}}
}

func (s *suite) bloom() (string, error) {
	t, n := newFilterTable(), s.scaled(10_000_000)
	for _, rate := range []float64{0.03, 0.002, 1e-6} {
		rival := bloomFilter(rate)
		rival.name += " at " + percent(rate)
		t.filters(n, s.compareFilters(n, 32, configured(ours+" at "+percent(rate), segmented.Config{FalsePositiveRate: rate}, 1), rival))
	}
	return t.String(), nil
}

func (s *suite) filterLayouts() (string, error) {
	t, n := newFilterTable(), s.scaled(1_000_000)
	peers := []filterPeer{{"default", ourFilter.open}, configured("default, grown 64 times", segmented.Config{}, 64)}
	for _, shape := range [][2]int{{4, 8}, {4, 12}, {4, 16}, {4, 23}, {2, 32}, {8, 8}, {8, 16}} {
		name := fmt.Sprintf("fixed, %d slots of %d bits", shape[0], shape[1])
		peers = append(peers, configured(name, segmented.Config{BucketSize: shape[0], FingerprintBits: shape[1]}, 1))
	}
	t.filters(n, s.compareFilters(n, keySize, peers...))
	return t.String(), nil
}

func (s *suite) filterThreads() (string, error) {
	const cycle = 20 // operations: one add, one delete and the rest lookups
	n, ops := s.scaled(mediumFilter), s.scaled(lookups)
	filters, _ := fillRace(n, keySize, []filterPeer{ourFilter, lockedFilter})
	probes, fresh := byteKeys(requests(ops, n, 0.5, false), keySize), byteKeys(span(2*absent, ops), keySize)

	t := newTable("10% writes, 1M keys", ours, lockedFilter.name)
	for _, goroutines := range []int{1, 2, 16} {
		times := race(11, ops, each(filters, func(f filter) func() {
			return func() {
				inParallel(goroutines, ops, func(from, to int) {
					for keys := range slices.Chunk(probes[from:to], cycle) {
						key, half := fresh[from/cycle:][:1], len(keys)/2
						from += cycle
						f.add(key)
						f.contains(keys[min(1, half):half])
						f.remove(key)
						f.contains(keys[half+1:])
					}
				})
			}
		})...)
		t.numbers(fmt.Sprint("ns an operation, goroutines: ", goroutines), times...)
	}
	var reads, writes [2]float64
	for i, f := range filters {
		reads[i], writes[i] = tails(ops, func(i int) { f.contains(probes[i:][:1]) }, func(i int) {
			f.add(fresh[i%ops:][:1])
			f.remove(fresh[i%ops:][:1])
		})
	}
	t.numbers("p99.9 of a lookup beside a writer, ns", reads[:]...)
	t.numbers("p99.9 of that writer's add and delete, ns", writes[:]...)
	return t.String(), nil
}
