package trace

import (
	"math"
	"math/rand/v2"
	"sort"
	"strconv"
)

func generate(requests int, keyAt func(i int) int) *Trace {
	t := new(Trace)
	for i := range requests {
		t.Requests = append(t.Requests, t.idOf("key:"+strconv.Itoa(keyAt(i))))
	}
	return t
}

// ZipfKeys draws from [0, keys) with weights 1/rank^skew. Unlike rand.Zipf, it
// takes a skew under 1, which is usual in caches.
func ZipfKeys(rng *rand.Rand, keys int, skew float64) func() int {
	cumulative, total := make([]float64, keys), 0.0
	for i := range cumulative {
		total += math.Pow(float64(i+1), -skew)
		cumulative[i] = total
	}
	return func() int { return sort.SearchFloat64s(cumulative, rng.Float64()*total) }
}

// Zipf returns independent requests whose popularity follows Zipf's law.
func Zipf(rng *rand.Rand, requests, keys int, skew float64) *Trace {
	return Shifting(rng, requests, keys, skew, 1)
}

// Shifting is Zipf in several phases, each with keys of its own.
func Shifting(rng *rand.Rand, requests, keys int, skew float64, phases int) *Trace {
	next := ZipfKeys(rng, keys, skew)
	return generate(requests, func(i int) int { return next() + i/(requests/phases)*keys })
}

// Loop returns requests that go round and round the same keys.
func Loop(requests, keys int) *Trace {
	return generate(requests, func(i int) int { return i % keys })
}
