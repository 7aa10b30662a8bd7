package cachefilter

import (
	"testing"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/segmented"
)

func TestRistrettoWithAFullFilterLosesNoKey(t *testing.T) {
	const keys = 2000
	c, err := newFilteredRistretto(
		&ristretto.Config[int, int]{NumCounters: keys, MaxCost: keys, BufferItems: 64, IgnoreInternalCost: true},
		segmented.Config{Capacity: 100, MaxCapacity: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for key := range keys {
		c.Set(key, key, 1)
	}
	for key := 0; key < keys; key += 2 {
		c.Del(key)
	}
	c.Wait()
	for key := range keys {
		if _, ok := c.Get(key); ok != (key%2 == 1) || !c.MayContain(key) {
			t.Fatalf("key %d: found is %v", key, ok)
		}
	}
}
