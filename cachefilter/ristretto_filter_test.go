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

// Ristretto can store a new value, and evict it, before its Set returns.
// No test can hold a Set there, so these are its steps.
func TestRistrettoPromiseStandsForACopyUntilItIsKept(t *testing.T) {
	const hash = 42
	hashes, _ := segmented.New(segmented.Config{Capacity: 100})
	c := &Ristretto[uint64, int]{filter: ristrettoFilter[uint64]{hasher: newRistrettoHasher[uint64](nil), hashes: hashes}}
	f := &c.filter
	want := func(when string, found bool, copies int) {
		t.Helper()
		if passed := c.MayContain(hash); passed != found || hashes.Len() != copies {
			t.Fatalf("%s: found is %v, with %d copies", when, passed, hashes.Len())
		}
	}
	if !f.promise(hash) || f.promise(hash) {
		t.Fatal("want one promise at a time")
	}
	want("promised", true, 0)
	f.keepPromise(hash)
	want("inserted", true, 1)

	f.promise(hash)
	f.delete(hash)
	want("the old value left", true, 1)
	f.keepPromise(hash)
	want("updated", true, 1)

	f.promise(hash)
	f.delete(hash)
	f.delete(hash)
	f.keepPromise(hash)
	want("both values left before Set returned", false, 0)
}
