// Package testseed gives tests a seed that they print and that can be replayed.
package testseed

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// Seed returns a non-zero seed: the value of CUCKOO_SEED, or else 1. The value
// "random" picks a new one.
func Seed(tb testing.TB) uint64 {
	tb.Helper()
	seed := uint64(1)
	switch text := os.Getenv("CUCKOO_SEED"); text {
	case "":
	case "random":
		seed = rand.Uint64() | 1
	default:
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil || seed == 0 {
			tb.Fatalf("CUCKOO_SEED is %q: want a positive integer or random", text)
		}
	}
	tb.Logf("CUCKOO_SEED=%d", seed)
	return seed
}

// Rand returns a generator seeded by Seed.
func Rand(tb testing.TB) *rand.Rand {
	tb.Helper()
	return Fork(Seed(tb), 0)
}

// Fork returns one of many independent generators for a seed.
func Fork(seed uint64, stream int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(stream)))
}
