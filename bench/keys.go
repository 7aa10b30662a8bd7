package main

import (
	"encoding/binary"
	"math/rand/v2"
)

const (
	keySize = 16

	// lookups is the length of a list of keys to look up. Keys numbered from
	// absent on are never stored.
	lookups = 1 << 20
	absent  = 1 << 40
)

func scramble(id int) uint64 {
	x := uint64(id+1) * 0xd6e8feb86659fd93
	return (x ^ x>>32) * 0xd6e8feb86659fd93
}

// byteKeys returns the keys with the given numbers, next to each other in memory.
func byteKeys(ids []int, size int) [][]byte {
	keys, all := make([][]byte, len(ids)), make([]byte, 0, size*len(ids))
	for i, id := range ids {
		for word := range size / 8 {
			all = binary.LittleEndian.AppendUint64(all, scramble(4*id+word))
		}
		keys[i] = all[i*size:]
		keys[i] = keys[i][:size:size]
	}
	return keys
}

// stringKeys gives a lookup its own copy of a key, as a service has. A string
// that shared memory with the stored one would be compared without being read.
func stringKeys(ids []int) []string {
	return each(byteKeys(ids, keySize), func(key []byte) string { return string(key) })
}

func each[A, B any](from []A, convert func(A) B) []B {
	to := make([]B, len(from))
	for i := range from {
		to[i] = convert(from[i])
	}
	return to
}

func span(from, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = from + i
	}
	return ids
}

// requests returns n key numbers. A share of them are absent and never repeat;
// the rest are below stored, drawn evenly or by Zipf's law.
func requests(n, stored int, absentShare float64, zipf bool) []int {
	rng := rand.New(rand.NewPCG(1, uint64(stored)))
	ranks, ids := rand.NewZipf(rng, 1.01, 1, uint64(stored-1)), span(absent, n)
	for i := range ids {
		switch {
		case rng.Float64() < absentShare:
		case zipf:
			// Popular keys are not those that were stored first.
			ids[i] = int(scramble(int(ranks.Uint64())) % uint64(stored))
		default:
			ids[i] = rng.IntN(stored)
		}
	}
	return ids
}

// inChunks calls use with the first n byte keys, a million at a time, and returns
// the ns that it took for each.
func inChunks(n, size int, use func([][]byte)) (ns float64) {
	for from := 0; from < n; from += lookups {
		keys := byteKeys(span(from, min(lookups, n-from)), size)
		ns += timed(n, func() { use(keys) })
	}
	return ns
}
