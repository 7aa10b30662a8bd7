package main

import (
	"fmt"
	"runtime"
	"slices"
)

var cacheSizes = []int{10_000, 1_000_000}

// goalsBySize holds a floor and a goal for each of cacheSizes.
type goalsBySize [2][2]float64

func (s *suite) caches() (string, error) {
	t := newCacheTable("ns an operation")
	var panels []panel
	for size, n := range each(cacheSizes, s.scaled) {
		at := ", " + short(n) + " entries"
		aim := func(work string, values []float64, peer int, goals goalsBySize) {
			s.aim(target{work + at, stringCaches[peer].name, values[0], values[peer], goals[size][0], goals[size][1]})
		}
		const ristretto, otter = 1, 2

		keys, caches, heaps := stringKeys(span(0, n)), field[string]{}, []float64{}
		for _, peer := range stringCaches {
			heaps = append(heaps, heapOf(func() { caches = append(caches, peer.filled(keys)) })/float64(n))
		}
		runtime.KeepAlive(keys)
		gets := func(work string, absentShare float64, zipf bool) []float64 {
			times := caches.gets(stringKeys(requests(s.scaled(lookups), n, absentShare, zipf)))
			t.numbers(work+at, times...)
			if zipf {
				panels = append(panels, panel{work + at, stringCacheNames(), times})
			}
			return times
		}
		misses := gets("Get miss", 1, true)
		aim("Get miss", misses, ristretto, goalsBySize{{3, 5}, {8, 15}})
		aim("Get miss", misses, otter, goalsBySize{{1.2, 2}, {3.5, 8}})
		aim("Get hit (Zipf)", gets("Get hit (Zipf)", 0, true), ristretto, goalsBySize{{1, 1.5}, {0.6, 1}})
		aim("Get, half absent", gets("Get, half absent", 0.5, true), ristretto, goalsBySize{{1.3, 2}, {1.3, 2}})

		updates := stringKeys(requests(s.scaled(lookups/4), n, 0, true))
		t.numbers("Set of a cached key"+at, caches.race(len(updates), func(c cache[string]) { c.set(updates); c.wait() })...)
		sets := s.floods(caches, absent)
		t.numbers("Set of a new key, if not dropped"+at, sets...)
		aim("Set, not dropped", sets, ristretto, goalsBySize{{none, 1}, {none, 1}})
		caches.close()

		caches = newField(keys, stringCaches...)
		gets("Get hit (uniform)", 0, false)
		t.numbers("Set of a new key, all entries in use"+at, s.floods(caches, absent)...)
		caches.close()

		t.numbers("bytes an entry, beside its key"+at, heaps...)
		aim("Bytes an entry", heaps, ristretto, goalsBySize{{1 / 1.6, 1}, {1 / 1.6, 1}})
	}
	s.charts["caches.svg"] = barChart("Cache lookup, 16-byte string keys: ns, lower is better", 3, panels)
	return t.String(), nil
}

// floods returns the time for each Set that a full cache accepts.
func (s *suite) floods(caches field[string], from int) []float64 {
	fresh := stringKeys(span(from, s.scaled(lookups)))
	return each(caches, func(c cache[string]) float64 {
		runtime.GC()
		accepted := 0
		return timed(1, func() { accepted = c.set(fresh); c.wait() }) / float64(accepted)
	})
}

func (s *suite) cacheKeys() (string, error) {
	type pair struct {
		tenant uint32
		id     uint64
	}
	t := newCacheTable("ns a Get, half absent")
	for _, n := range each(cacheSizes, s.scaled) {
		stored, asked, at := span(0, n), requests(s.scaled(lookups), n, 0.5, true), ", "+short(n)+" entries"
		t.numbers("uint64"+at, keyRace(stored, asked, func(ids []int) []uint64 { return each(ids, scramble) },
			ourCache[uint64](), ristrettoCache[uint64](), otterCache[uint64](), theineCache[uint64]())...)

		pairs := func(ids []int) []pair {
			return each(ids, func(id int) pair { return pair{uint32(id % 7), scramble(id)} })
		}
		t.numbers("struct"+at, slices.Insert(keyRace(stored, asked, pairs, ourCache[pair](), otterCache[pair](), theineCache[pair]()), 1, none)...)

		arrays := func(ids []int) [][keySize]byte {
			return each(byteKeys(ids, keySize), func(key []byte) [keySize]byte { return [keySize]byte(key) })
		}
		slice := keyRace(stored, asked, func(ids []int) [][]byte { return byteKeys(ids, keySize) }, ristrettoCache[[]byte]())
		t.numbers("[16]byte (ristretto: []byte)"+at, slices.Insert(
			keyRace(stored, asked, arrays, ourCache[[keySize]byte](), otterCache[[keySize]byte](), theineCache[[keySize]byte]()), 1, slice...)...)
	}
	return t.String(), nil
}

func keyRace[K any](stored, asked []int, keysOf func([]int) []K, peers ...cachePeer[K]) []float64 {
	caches := newField(keysOf(stored), peers...)
	defer caches.close()
	return caches.gets(keysOf(asked))
}

func (s *suite) cacheThreads() (string, error) {
	const cycle = 10 // operations: one Set and the rest Gets
	n, ops := s.scaled(100_000), s.scaled(lookups)
	caches, keys := newField(stringKeys(span(0, n)), stringCaches...), stringKeys(requests(ops, n, 0, true))
	defer caches.close()

	t := newCacheTable("Zipf, " + short(n) + " entries")
	for _, goroutines := range []int{1, 2, 16} {
		t.numbers(fmt.Sprint("only Get, ns, goroutines: ", goroutines), caches.race(ops, func(c cache[string]) {
			inParallel(goroutines, ops, func(from, to int) { c.get(keys[from:to]) })
		})...)
		t.numbers(fmt.Sprint("10% Set, ns, goroutines: ", goroutines), caches.race(ops, func(c cache[string]) {
			inParallel(goroutines, ops, func(from, to int) {
				for part := range slices.Chunk(keys[from:to], cycle) {
					c.set(part[:1])
					c.get(part[1:])
				}
			})
			c.wait()
		})...)
	}
	fresh := stringKeys(span(absent, ops))
	reads, writes := make([]float64, len(caches)), make([]float64, len(caches))
	for i, c := range caches {
		reads[i], writes[i] = tails(ops, func(i int) { c.get(keys[i:][:1]) }, func(i int) { c.set(fresh[i%ops:][:1]) })
		c.wait()
	}
	t.numbers("p99.9 of Get beside a flood of Sets, ns", reads...)
	t.numbers("p99.9 of those Sets, dropped or not, ns", writes...)
	return t.String(), nil
}

func (s *suite) filterPays() (string, error) {
	t := newTable("ns a Get: with / without", "no misses", "10% misses", "50%", "90%", "100%")
	for _, n := range each([]int{10_000, 100_000, 1_000_000, 10_000_000}, s.scaled) {
		caches := newField(stringKeys(span(0, n)), ourCache[string](), unfilteredCache[string]())
		t.row(short(n)+" entries", each([]float64{0, 0.1, 0.5, 0.9, 1}, func(share float64) string {
			times := caches.gets(stringKeys(requests(s.scaled(lookups), n, share, true)))
			cell := number(times[0]) + " / " + number(times[1])
			if times[0] < 0.95*times[1] {
				return "**" + cell + "**"
			}
			return cell
		})...)
		caches.close()
	}
	return t.String(), nil
}
