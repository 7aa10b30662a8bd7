package companion

import (
	"testing"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// open returns a cache of 2,000 entries, with Metrics.
func open(t *testing.T) *Cache[int, int] {
	t.Helper()
	c, err := New(&ristretto.Config[int, int]{NumCounters: 20_000, MaxCost: 2000, BufferItems: 1, IgnoreInternalCost: true, Metrics: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAFullFilterLosesNoKey(t *testing.T) {
	const keys = 2000
	c := open(t)
	small, _ := segmented.New(segmented.Config{Capacity: 100, MaxCapacity: 100})
	c.filter.hashes = *small
	for key := range keys {
		c.SetWithTTL(key, key, 1, 0)
	}
	for key := 0; key < keys; key += 2 {
		c.Del(key)
	}
	c.Wait()
	for key := range keys {
		if _, ok, _ := c.LookUp(key, true); ok != (key%2 == 1) || !c.MayContain(key) {
			t.Fatalf("key %d: found is %v", key, ok)
		}
	}
}

// Ristretto can store a new value, and evict it, before its Set returns.
// No test can hold a Set there, so these are its steps.
func TestAPromiseStandsForACopyUntilItIsKept(t *testing.T) {
	const hash = 42
	c := open(t)
	f := &c.filter
	want := func(when string, found bool, copies int) {
		t.Helper()
		if passed := c.MayContain(hash); passed != found || f.hashes.Len() != copies {
			t.Fatalf("%s: found is %v, with %d copies", when, passed, f.hashes.Len())
		}
	}
	if !f.promises.make(hash) || f.promises.make(hash) {
		t.Fatal("want one promise at a time")
	}
	want("promised", true, 0)
	f.keepPromise(hash)
	want("inserted", true, 1)

	f.promises.make(hash)
	f.delete(hash)
	want("the old value left", true, 1)
	f.keepPromise(hash)
	want("updated", true, 1)

	f.promises.make(hash)
	f.delete(hash)
	f.delete(hash)
	f.keepPromise(hash)
	want("both values left before Set returned", false, 0)
}

func TestALookupFindsAPromiseThatIsKeptMeanwhile(t *testing.T) {
	const hash = 42
	f := &open(t).filter
	f.promises.make(hash)
	found := f.promises.promisedOr(hash, func() bool {
		defer f.keepPromise(hash) // the Set ends just after the lookup has read the filter
		return f.hashes.ContainsHash(hash)
	})
	if !found {
		t.Error("the lookup denies a key that was promised or added all the time")
	}
}

func TestAPromiseStandsWhileItsCopyIsAdded(t *testing.T) {
	const hash = 42
	c := open(t)
	c.filter.promises.make(hash)
	surplus := c.filter.promises.keep(hash, func(uint64) {
		if !c.MayContain(hash) {
			t.Error("the promise was withdrawn before the add")
		}
		c.filter.delete(hash) // the value leaves just then
	})
	if !surplus {
		t.Error("the copy of a value that has left would stay")
	}
}
