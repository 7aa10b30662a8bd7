// Package workload holds made-up programs that use a cache, for tests and
// benchmarks of its hit ratio. Unlike a trace, a program can write a key before it
// reads it, store nothing after a miss, or do something else because it missed.
package workload

import "math/rand/v2"

// A Cache is what a workload needs of a cache.
type Cache interface {
	Get(key int) (found bool)
	Set(key int, cost int64)
	Del(key int)
}

// UsualCost is the cost of a value, where a workload does not say otherwise. So a
// cache of some size has a budget of that many times UsualCost.
const UsualCost = 100

// A Workload is a series of programs that use one cache in turn, each with keys of its own.
type Workload struct {
	Name   string
	phases []program
}

// A program returns the function that makes its next request.
type program func(*client) (step func())

// Steps for each entry of the cache: of every phase, and then of the measurement.
const (
	warmSteps     = 40
	measuredSteps = 20

	leastMeasuredSteps = 20_000 // keeps chance out of the figure for a small cache
)

// HitRatio runs the workload on an empty cache with room for size usual values. It
// returns the percentage of reads that hit, once the last phase is warm.
func (w Workload) HitRatio(cache Cache, size int, rng *rand.Rand) float64 {
	c := &client{cache: cache, size: size, rng: rng}
	var step func()
	for _, start := range w.phases {
		step = start(c)
		for range warmSteps * size {
			step()
		}
	}
	c.reads, c.hits = 0, 0
	for range max(measuredSteps*size, leastMeasuredSteps) {
		step()
	}
	return 100 * float64(c.hits) / float64(c.reads)
}

// A client is a program's view of the cache. It counts hits and hands out keys.
type client struct {
	cache       Cache
	size        int
	rng         *rand.Rand
	keys        int // handed out so far
	reads, hits int
}

// newKeys returns the first of n keys that were never used.
func (c *client) newKeys(n int) int {
	c.keys += n
	return c.keys - n
}

// entries returns a share of the cache's size.
func (c *client) entries(share float64) int { return max(int(share*float64(c.size)), 1) }

// nearUsualCost returns a cost within 10% of UsualCost.
func (c *client) nearUsualCost() int64 { return UsualCost*9/10 + c.rng.Int64N(UsualCost/5+1) }

func (c *client) get(key int) bool {
	found := c.cache.Get(key)
	if c.reads++; found {
		c.hits++
	}
	return found
}

// fetch reads a key, and stores it after a miss.
func (c *client) fetch(key int, cost int64) {
	if !c.get(key) {
		c.cache.Set(key, cost)
	}
}

// create stores a value under a new key.
func (c *client) create(cost int64) (key int) {
	key = c.newKeys(1)
	c.cache.Set(key, cost)
	return key
}
