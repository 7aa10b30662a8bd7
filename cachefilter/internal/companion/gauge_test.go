package companion

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

const storedKeys = 100

// filled returns a cache that holds the keys below storedKeys.
func filled(t *testing.T) *Cache[int, int] {
	c := open(t)
	for key := range storedKeys {
		c.SetWithTTL(key, key, 1, 0)
	}
	c.Wait()
	return c
}

// readShare makes Gets of which about missShare miss, and returns the share of
// those misses for which the filter was read.
func readShare(t *testing.T, c *Cache[int, int], goroutines, gets int, missShare float64) float64 {
	before := c.metrics.Totals()
	var wg sync.WaitGroup
	seed := testseed.Seed(t)
	for id := range goroutines {
		rng := testseed.Fork(seed, id)
		wg.Go(func() {
			for range gets / goroutines {
				key := rng.IntN(storedKeys)
				if rng.Float64() < missShare {
					key = -1 - key
				}
				if v, ok, _ := c.LookUp(key, true); ok != (key >= 0) || ok && v != key {
					t.Errorf("Get(%d) = %d, %v", key, v, ok)
					return
				}
			}
		})
	}
	wg.Wait()
	after := c.metrics.Totals()
	read := after[Shortcuts] + after[FalsePositives] - before[Shortcuts] - before[FalsePositives]
	return float64(read) / float64(read+after[UnfilteredMisses]-before[UnfilteredMisses])
}

func TestGetFollowsTheShareOfMisses(t *testing.T) {
	for _, goroutines := range []int{1, 8} {
		c := filled(t)
		for _, phase := range []struct {
			missShare float64
			toNotice  int
			reads     bool
		}{{0.02, 6000, false}, {1, 6000, true}, {0.05, 6000, false}, {0.6, 10_000, true}} {
			readShare(t, c, goroutines, phase.toNotice, phase.missShare)
			// Surveys read the filter too.
			if share := readShare(t, c, goroutines, 8000, phase.missShare); phase.reads && share < 1 || !phase.reads && share > 0.1 {
				t.Errorf("%d goroutines, %+v: the filter was read for %.2f of the misses", goroutines, phase, share)
			}
		}
	}
}

func TestRareMissesNeverAddUpToAChange(t *testing.T) {
	c := filled(t)
	c.gauge.mode.Store(skipping)
	if share := readShare(t, c, 1, 30*lossesPerSurvey, 0.08); share == 0 || share > 0.02 {
		t.Errorf("the filter was read for %.3f of the misses, want only in surveys", share)
	}
}

func TestOneHotKeyThatMissesIsNoticed(t *testing.T) {
	c := filled(t)
	c.gauge.mode.Store(skipping)
	for range 2 * lossesPerSurvey {
		c.LookUp(-1, true)
	}
	if c.gauge.mode.Load() != reading {
		t.Error("Get still skips the filter")
	}
}

func TestRistrettoHearsOfAMissOnceAndTheFilterOfEveryWrite(t *testing.T) {
	for name, mode := range map[string]mode{"reading": reading, "skipping": skipping, "surveying": surveying} {
		synctest.Test(t, func(t *testing.T) {
			const keys = 50
			c := open(t)
			c.gauge.mode.Store(mode)
			for key := range keys {
				c.LookUp(key, true)
				c.SetWithTTL(key, key, 1, 0)
				synctest.Wait()
			}
			c.Del(0)
			c.Wait()
			raw := c.metrics.Raw()
			if raw.Misses() != keys || c.metrics.Misses() != keys {
				t.Errorf("%s: of %d misses ristretto saw %d, and we count %d", name, keys, raw.Misses(), c.metrics.Misses())
			}
			if entries := c.FilterStats().Len; entries != keys-1 || !c.MayContain(1) {
				t.Errorf("%s: %d entries in the filter, for %d values", name, entries, keys-1)
			}
		})
	}
}
