package main

import "slices"

func (s *suite) cacheKeys() (string, error) {
	type pair struct {
		tenant uint32
		id     uint64
	}
	t := newTable("ns a Get, half absent", ours, "ristretto", "otter", "theine")
	for _, n := range s.sizesOr(cacheSizes...) {
		stored, asked, at := span(0, n), requests(s.scaled(readsPerRound), n, 0.5, true), ", "+short(n)+" entries"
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
	caches, probes := openAll(peers, setup{maxCost: len(stored)}), keysOf(asked)
	defer caches.close()
	for _, c := range caches {
		c.feed(c.set, keysOf(stored))
	}
	return race(defaultRounds, len(probes), each(caches, func(c cache[K]) func() { return func() { c.get(probes) } })...)
}
