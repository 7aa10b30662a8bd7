package cachefilter_test

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

func wantRistrettoStats(t *testing.T, when string, c *cachefilter.Ristretto[int, int], want cachefilter.Stats) {
	t.Helper()
	c.Wait()
	want.Filter = c.FilterStats()
	if got := c.Stats(); !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", when, got, want)
	}
}

func TestRistrettoStatsTellEachEventApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c *cachefilter.Ristretto[int, int]
		c = openRistretto(t, intRistrettoConfig{MaxCost: 10, Metrics: true, OnExit: func(int) { c.Stats() }})
		set := func(key int, cost int64, ttl time.Duration) {
			c.SetWithTTL(key, key, cost, ttl)
			c.Wait()
		}
		set(1, 10, time.Hour)
		set(2, 4, 0)  // evicts 1
		set(2, 4, 0)  // replaces
		set(3, 11, 0) // is refused
		set(4, 1, 0)
		c.Del(4)
		set(5, 2, time.Second)
		time.Sleep(2 * time.Second)
		c.Get(5) // has expired, and is not swept yet
		time.Sleep(time.Minute)
		c.Get(2)
		c.Get(6)
		want := cachefilter.Stats{
			Hits: 1, Misses: 2, Shortcuts: 1, FalsePositives: 1,
			Evictions: 1, Expirations: 1, Replacements: 1, Refusals: 1, CostAdded: 17, CostEvicted: 10,
			Entries: 1, Cost: 4, MaxCost: 10,
		}
		wantRistrettoStats(t, "at first", c, want)

		c.Metrics.Clear()
		wantRistrettoStats(t, "after Metrics.Clear", c, want)
		set(2, 1, 0) // ristretto takes 3 from its CostAdded, which is 0
		c.Clear()
		c.Get(2)
		want.Replacements, want.Misses, want.Shortcuts, want.Entries, want.Cost = 2, 3, 2, 0, 0
		wantRistrettoStats(t, "after Clear", c, want)
		c.Close()
		c.Get(2)
		wantRistrettoStats(t, "after Close", c, want)
	})
}

func TestRistrettoStatsWithoutMetricsGiveTheContents(t *testing.T) {
	c := openRistretto(t, intRistrettoConfig{MaxCost: 10})
	c.Set(1, 1, 3)
	c.Get(2)
	wantRistrettoStats(t, "without Metrics", c, cachefilter.Stats{Entries: 1, Cost: 3, MaxCost: 10})
	wantRistrettoStats(t, "nil", nil, cachefilter.Stats{})
}
