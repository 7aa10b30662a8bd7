package stress

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// In these tests a value's low bits are its key.
const ristrettoKeyMask = 1<<20 - 1

func valueOfKey(rng *rand.Rand, key int) int { return (1+rng.IntN(1000))<<20 | key }

func ristrettoConfig(maxCost int64) *ristretto.Config[int, int] {
	return &ristretto.Config[int, int]{
		NumCounters: 10_000, MaxCost: maxCost, BufferItems: 64, IgnoreInternalCost: true, Metrics: true,
		ShouldUpdate: func(cur, prev int) bool { return (cur+prev)>>20%7 != 0 },
	}
}

func newRistretto(t *testing.T, config *ristretto.Config[int, int]) *cachefilter.Ristretto[int, int] {
	t.Helper()
	c, err := cachefilter.NewRistretto(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func wantOneFilterEntryEach(t *testing.T, c *cachefilter.Ristretto[int, int]) {
	t.Helper()
	c.Wait()
	stored := 0
	c.IterValues(func(v int) bool {
		if stored++; !c.MayContain(v & ristrettoKeyMask) {
			t.Errorf("the filter denies key %d", v&ristrettoKeyMask)
		}
		return false
	})
	if entries := c.FilterStats().Len; entries != stored {
		t.Errorf("%d entries in the filter, for %d values", entries, stored)
	}
}

func TestRistrettoAnswersAsBareRistretto(t *testing.T) {
	const keysEach = 200
	atEachProcs(t, func(t *testing.T) {
		filtered := newRistretto(t, ristrettoConfig(1<<30))
		bare, _ := ristretto.NewCache(ristrettoConfig(1 << 30))
		defer bare.Close()

		// Each goroutine has its own keys, and waits for its writes.
		hammer(t, times(8, func(id int) step {
			return func(rng *rand.Rand) error {
				key := id*keysEach + rng.IntN(keysEach)
				switch rng.IntN(4) {
				case 0:
					value, cost, ttl := valueOfKey(rng, key), 1+rng.Int64N(9), time.Duration(rng.IntN(3)-1)*time.Hour
					if filtered.SetWithTTL(key, value, cost, ttl) != bare.SetWithTTL(key, value, cost, ttl) {
						return fmt.Errorf("only one took the Set of key %d", key)
					}
				case 1:
					filtered.Del(key)
					bare.Del(key)
				default:
					got, ok := filtered.Get(key)
					if want, found := bare.Get(key); got != want || ok != found {
						return fmt.Errorf("Get(%d) = %d, %v; bare ristretto has %d, %v", key, got, ok, want, found)
					}
					return nil
				}
				filtered.Wait()
				bare.Wait()
				return nil
			}
		})...)
		wantOneFilterEntryEach(t, filtered)
		got, want := filtered.Metrics, bare.Metrics
		if got.Hits() != want.Hits() || got.Misses() != want.Misses() || got.KeysAdded() != want.KeysAdded() ||
			got.KeysUpdated() != want.KeysUpdated() || filtered.RemainingCost() != bare.RemainingCost() {
			t.Errorf("with the filter: %s\nwithout: %s", got, want)
		}
	})
}

func TestRistrettoNeverDeniesAKeyThatIsOnlyUpdated(t *testing.T) {
	const pinned = 4
	atEachProcs(t, func(t *testing.T) {
		c := newRistretto(t, ristrettoConfig(1<<30))
		for key := range pinned {
			c.Set(key, key, 1)
		}
		c.Wait()
		hammer(t, append(times(6, func(int) step {
			return func(rng *rand.Rand) error {
				key := rng.IntN(pinned)
				if rng.IntN(2) == 0 {
					c.Set(key, valueOfKey(rng, key), 1)
				} else if v, ok := c.Get(key); !ok || v&ristrettoKeyMask != key {
					return fmt.Errorf("Get(%d) = %d, %v", key, v, ok)
				} else if !c.MayContain(key) { // with so many hits, Get skips the filter
					return fmt.Errorf("the filter denies key %d", key)
				}
				return nil
			}
		}), func(rng *rand.Rand) error { // makes the filter move entries, and grow
			if key := pinned + rng.IntN(100_000); rng.IntN(8) == 0 {
				c.Del(key)
			} else {
				c.Set(key, key, 1)
			}
			return nil
		})...)
		wantOneFilterEntryEach(t, c)
	})
}

func TestRistrettoFilterStaysExactUnderEvictionDelAndClear(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		var c *cachefilter.Ristretto[int, int]
		var gets, hits atomic.Uint64
		config := ristrettoConfig(100)
		// This runs while prev is stored, and nothing can remove it.
		config.ShouldUpdate = func(cur, prev int) bool {
			if !c.MayContain(prev & ristrettoKeyMask) {
				t.Errorf("the filter denies stored key %d", prev&ristrettoKeyMask)
			}
			return cur>>20%7 != 0
		}
		c = newRistretto(t, config)

		writers := times(8, func(int) step {
			return func(rng *rand.Rand) error {
				switch key := rng.IntN(1 + rng.IntN(1+rng.IntN(400))); rng.IntN(8) {
				case 0:
					c.Del(key)
				case 1, 2, 3:
					c.Set(key, valueOfKey(rng, key), 1+rng.Int64N(3))
				default:
					v, ok := c.Get(key)
					if gets.Add(1); ok && v&ristrettoKeyMask != key {
						return fmt.Errorf("key %d has the value %#x", key, v)
					} else if ok {
						hits.Add(1)
					}
				}
				return nil
			}
		})
		hammer(t, writers...)
		wantOneFilterEntryEach(t, c)
		if m := c.Metrics; m.Hits() != hits.Load() || m.Misses() != gets.Load()-hits.Load() {
			t.Errorf("%d hits in %d Gets, but %s", hits.Load(), gets.Load(), m)
		}

		hammer(t, append(writers,
			paced(func(*rand.Rand) error { c.Clear(); return nil }),
			paced(func(rng *rand.Rand) error { c.UpdateMaxCost(50 + rng.Int64N(100)); return nil }))...)
		wantOneFilterEntryEach(t, c)
	})
}

func TestRistrettoStatsOnlyGrowWhileGetChangesItsWay(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		c := newRistretto(t, ristrettoConfig(1<<30))
		var gets atomic.Int64
		reader := func(rng *rand.Rand) error {
			key := rng.IntN(100)
			if gets.Add(1)/10_000%2 == 1 || rng.IntN(50) == 0 { // by turns, all keys are absent and few are
				if _, ok := c.Get(-1 - key); ok {
					return fmt.Errorf("key %d was never set", -1-key)
				}
			} else if _, ok := c.Get(key); !ok {
				c.Set(key, key, 1)
				c.Wait()
			}
			return nil
		}
		var last cachefilter.Stats
		hammer(t, append(times(4, func(int) step { return reader }),
			paced(func(*rand.Rand) error { c.Clear(); return nil }),
			func(*rand.Rand) error {
				s := c.Stats()
				if s.Hits < last.Hits || s.Misses < last.Misses || s.Shortcuts < last.Shortcuts || s.CostAdded < last.CostAdded {
					return fmt.Errorf("Stats fell from %+v to %+v", last, s)
				}
				last = s
				return nil
			})...)
		wantOneFilterEntryEach(t, c)
		if s := c.Stats(); s.Hits+s.Misses > uint64(gets.Load()) {
			t.Errorf("%d Gets, but %d hits and %d misses", gets.Load(), s.Hits, s.Misses)
		}
	})
}
