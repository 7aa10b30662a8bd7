package stress

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"testing"
)

// largeEntries is a size at which a cache rebuilds its filters and evicts in batches.
const largeEntries = 2000

// tide fills the cache with keys of its own, and then drops them all, so that
// its tables and filters grow and shrink.
func tide(c *tenancy, height int) step {
	const first = 1 << 24
	level := 0
	return func(*rand.Rand) error {
		for range 16 {
			c.Set(first+level, &item{key: first + level, cost: 1}, 1)
			level++
		}
		if level >= height {
			c.DeleteFunc(func(key int) bool { return key >= first })
			level = 0
		}
		return nil
	}
}

// residents stores keys that nobody changes, and returns a step that reads them flat out.
func residents(c *tenancy, n int) step {
	const first = 1 << 23
	for key := first; key < first+n; key++ {
		c.Set(key, &item{key: key, cost: 1}, 1)
	}
	return func(*rand.Rand) error {
		for key := first; key < first+n; key++ {
			if _, ok := c.Get(key); !ok {
				return fmt.Errorf("key %d is lost", key)
			}
		}
		return nil
	}
}

// walker goes through the entries while they change.
func walker(entries iter.Seq2[int, *item]) step {
	return paced(func(rng *rand.Rand) error {
		for key, it := range entries {
			if it.key != key {
				return fmt.Errorf("key %d came with a value of key %d", key, it.key)
			}
			if rng.IntN(1000) == 0 {
				break
			}
		}
		return nil
	})
}

func TestCacheWithRoomLosesNothingWhileItGrowsAndShrinks(t *testing.T) {
	const keysEach, resident, height = 100, 256, 4000
	atEachProcs(t, func(t *testing.T) {
		c := newTenancy(t, cacheWriters*keysEach*maxItemCost+resident+height, keysEach, true)
		hammerUntil(t, goals{}.withRebuild(c.Stats), c.steps(tide(c, height), residents(c, resident),
			paced(func(*rand.Rand) error { c.Wait(); return nil }))...)
		c.wantAtRest()
		c.wantAllGone()
	})
}

// costWatcher checks the overshoot that is allowed before Wait.
func costWatcher(c *tenancy, most int64) step {
	return paced(func(*rand.Rand) error {
		if cost := c.Stats().Cost; cost > most+most/32+cacheWriters*maxItemCost {
			return fmt.Errorf("the cost is %d, and MaxCost at most %d", cost, most)
		}
		return nil
	})
}

func exitGoals(c *tenancy) goals {
	return goals{
		"an eviction": func() bool { return c.Stats().Evictions > 0 },
		"an expiry":   func() bool { return c.Stats().Expirations > 0 },
		"a Clear":     func() bool { return c.Stats().Clearances > 0 },
	}
}

func TestSmallCacheUnderEvictionExpiryClearAndResizing(t *testing.T) {
	const most = 320
	atEachProcs(t, func(t *testing.T) {
		c := newTenancy(t, most, 100, false)
		hammerUntil(t, exitGoals(c), c.steps(costWatcher(c, most), walker(c.Hottest()),
			paced(func(rng *rand.Rand) error { c.UpdateMaxCost(1 + rng.Int64N(most)); return nil }),
			paced(func(rng *rand.Rand) error {
				if c.Wait(); rng.IntN(8) == 0 {
					c.Clear()
				}
				return nil
			}))...)
		c.wantAtRest()
		c.wantAllGone()
	})
}

func TestLargeCacheEvictsBesideClearAndResizing(t *testing.T) {
	const most = largeEntries * maxItemCost
	atEachProcs(t, func(t *testing.T) {
		c := newTenancy(t, most, 2*largeEntries, false)
		clearAt := uint64(manyEvictions)
		hammerUntil(t, exitGoals(c).withEvictions(c.Stats).withRebuild(c.Stats), c.steps(costWatcher(c, most), walker(c.Hottest()), walker(c.All()),
			paced(func(rng *rand.Rand) error { c.UpdateMaxCost(most - rng.Int64N(most/4)); return nil }),
			paced(func(rng *rand.Rand) error {
				if rng.IntN(4) == 0 {
					c.Wait()
				}
				if evictions := c.Stats().Evictions; evictions >= clearAt {
					c.Clear()
					clearAt = evictions + 10*manyEvictions
				}
				return nil
			}))...)
		c.wantAtRest()
		c.wantAllGone()
	})
}

// Small caches are closed after a few steps, and every eighth is a large one
// that is closed while it evicts.
func TestCloseInTheMiddleOfEverything(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		g, round := goals{}, 0
		full := g.counter("a Close after many evictions")
		for end := scenarioEnd(); round < 8 || !g.over(t, end); round++ {
			maxCost, keysEach, steps := int64(50), 100, 100
			if round%8 == 0 {
				maxCost, keysEach, steps = largeEntries*maxItemCost, 2*largeEntries, 2*largeEntries
			}
			c := newTenancy(t, maxCost, keysEach, false)
			if closeMidway(t, c, round, steps); c.Stats().Evictions >= manyEvictions {
				full.Add(1)
			}
		}
		t.Logf("-seed %d: %d caches closed", *seed, round)
	})
}

func closeMidway(t *testing.T, c *tenancy, round, stepsBefore int) {
	var filling, running sync.WaitGroup
	filling.Add(cacheWriters)
	for id, do := range c.steps() {
		running.Go(func() {
			for rng, n := newRand(round*cacheWriters+id), -stepsBefore; n < 200; n++ {
				switch n {
				case -50:
					filling.Done()
					filling.Wait()
				case 0:
					[...]func(){c.Close, c.Wait, c.Clear}[id%3]()
				}
				if err := do(rng); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	c.wantAllGone()
	if c.Set(0, new(item), 1) || c.Len() != 0 {
		t.Fatal("a closed cache took a value")
	}
}
