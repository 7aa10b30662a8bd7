package cachefilter

import (
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestValuesExpireOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[string, int]{MaxCost: 10, TTL: time.Minute})
		time.Sleep(time.Hour)
		c.Set("default", 1, 0)
		c.SetWithTTL("longest", 1, 0, math.MaxInt64)
		c.SetWithTTL("renewed", 1, 0, time.Second)
		c.SetWithTTL("renewed", 2, 0, 0)

		time.Sleep(time.Minute - 1)
		if left, ok := c.GetTTL("default"); left != 1 || !ok {
			t.Errorf("GetTTL = %v, %v", left, ok)
		}
		wantValue(t, c, "default", 1)
		time.Sleep(time.Nanosecond)
		wantMiss(t, c, "default")
		for key := range c.All() {
			if _, ok := c.GetTTL("default"); ok || key == "default" {
				t.Error("an expired value shows")
			}
		}

		time.Sleep(100 * 365 * 24 * time.Hour)
		wantValue(t, c, "longest", 1)
		if left, ok := c.GetTTL("renewed"); left != 0 || !ok {
			t.Errorf("GetTTL without a TTL = %v, %v", left, ok)
		}
	})
}

func TestExpiredEntriesAreReclaimedUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, Config[int, int]{MaxCost: 3000})
		for key := range 3000 {
			c.SetWithTTL(key, key, 0, time.Duration(3-key/1000)*time.Minute)
		}
		time.Sleep(time.Second)
		for want := 2000; want >= 0; want -= 1000 {
			time.Sleep(time.Minute)
			if s := c.Stats(); s.Entries != want || s.Filter.Len != want || s.Expirations != uint64(3000-want) {
				t.Errorf("want %d entries: %+v", want, s)
			}
		}
	})
}

func TestLongTTLsUnderChurnKeepMemoryFlat(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 1000, TTL: 24 * time.Hour})
	churn := func(from, to int) int {
		for key := from; key < to; key++ {
			c.Set(key, key, 0)
			c.Set(key%100, key, int64(1+key%2))
		}
		wantAtRest(t, c)
		return liveHeap()
	}
	if grew := -churn(0, 20_000) + churn(20_000, 120_000); grew > 300<<10 {
		t.Errorf("the heap grew by %d bytes", grew)
	}
}

func TestSuspensionCountsAgainstEveryLifetime(t *testing.T) {
	for name, config := range map[string]Config[string, int]{"TTL": {TTL: time.Hour}, "IdleTTL": {IdleTTL: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			config.MaxCost = 10
			c := newCache(t, config)
			c.Set("k", 1, 0)
			wantValue(t, c, "k", 1)
			c.clock.Skip(time.Hour)
			wantMiss(t, c, "k")
		})
	}
}
