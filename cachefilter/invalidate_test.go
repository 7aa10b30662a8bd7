package cachefilter

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
	"unsafe"
)

func TestDeleteFuncDropsValuesAbsencesAndLoads(t *testing.T) {
	withDesk(t, Config[string, int]{NegativeTTL: time.Hour, StaleIfError: time.Hour}, func(t *testing.T, d *desk) {
		loads := map[string]*call{}
		for _, tenant := range []string{"a/", "b/"} {
			d.cache.Set(tenant+"value", 1, 0)
			d.cache.SetWithTTL(tenant+"stale", 1, 0, time.Nanosecond)
			d.get(tenant + "absent")
			d.next(tenant + "absent").give(nil)
			d.get(tenant + "loading")
			loads[tenant] = d.next(tenant + "loading")
		}
		time.Sleep(time.Second)
		d.cache.DeleteFunc(func(key string) bool {
			d.cache.Del(key + " may call the cache")
			return strings.HasPrefix(key, "a/")
		})
		loads["a/"].answer(1)
		loads["b/"].answer(1)
		want := map[string]int{"b/value": 1, "b/loading": 1}
		if got, s := maps.Collect(d.cache.All()), d.cache.Stats(); !maps.Equal(got, want) || s.Entries != 3 || s.Negatives != 1 {
			t.Errorf("%v; %+v", got, s)
		}
		d.get("b/absent").want(0, ErrNotFound)
	})
}

func TestDeleteFuncCatchesALoadThatLandsDuringIt(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		d.get("k")
		load := d.next("k")
		for _, key := range names(90) {
			d.cache.Set(key, 1, 0)
		}
		hash := d.cache.store.Hash("k")
		d.cache.DeleteFunc(func(key string) bool {
			if load != nil && d.cache.store.StripeOf(d.cache.store.Hash(key)) == d.cache.store.StripeOf(hash) {
				load.answer(1)
				load = nil
			}
			return true
		})
		if d.cache.Len() != 0 {
			t.Errorf("%v is left", maps.Collect(d.cache.All()))
		}
	})
}

func TestKeysThatBorrowABufferAreCopied(t *testing.T) {
	type name string
	type pair struct {
		id    int
		names [2]name
	}
	testBorrowedKeys(t, func(s string) string { return s })
	testBorrowedKeys(t, func(s string) name { return name(s) })
	testBorrowedKeys(t, func(s string) pair { return pair{1, [2]name{"", name(s)}} })
	testBorrowedKeys(t, func(s string) any { return pair{1, [2]name{name(s)}} })
}

func testBorrowedKeys[K comparable](t *testing.T, keyOf func(string) K) {
	t.Helper()
	for _, length := range []int{3, 16, 17, 33, 64, 65} {
		c := newCache(t, Config[K, int]{MaxCost: 1000, NegativeTTL: time.Hour})
		buffer := make([]byte, length)
		text := func(i int) string { return fmt.Sprintf("%0*d", length, i) }
		for i := range 400 {
			switch key := keyOf(unsafe.String(&buffer[0], copy(buffer, text(i)))); i % 4 {
			case 0:
				c.Set(key, i, 0)
			case 1:
				c.Compute(key, func(int, bool) (int, Op) { return i, Store })
			default:
				_, _ = c.GetOrLoadFunc(t.Context(), key, func(context.Context) (int, error) {
					return i, map[int]error{3: ErrNotFound}[i%4]
				})
			}
		}
		for i := range 400 {
			got, err := c.GetOrLoadFunc(t.Context(), keyOf(text(i)), func(context.Context) (int, error) { return 0, errDown })
			if i%4 == 3 && err != ErrNotFound || i%4 != 3 && got != i { //nolint:errorlint // it is never wrapped
				t.Fatalf("%T of %d bytes: key %d has %d, %v", keyOf(""), length, i, got, err)
			}
		}
	}
}

func TestAbandonedLoadKeepsItsOwnKey(t *testing.T) {
	withDesk(t, Config[string, int]{}, func(t *testing.T, d *desk) {
		buffer := []byte("a")
		get := d.get(unsafe.String(&buffer[0], 1))
		load := d.next("a")
		get.cancel()
		get.want(0, context.Canceled)
		buffer[0] = 'b'
		load.answer(1)
		wantValue(t, d.cache, "a", 1)
	})
}

func TestHottestYieldsEveryEntryOnceAndUsedOnesFirst(t *testing.T) {
	c := newCache(t, Config[int, int]{MaxCost: 1000})
	setRange(c, 0, 1000, 0)
	for key := 0; key < 1000; key += 10 {
		for range 3 {
			c.Get(key)
		}
		c.Get(key + 1)
	}
	seen := map[int]bool{}
	for key, value := range c.Hottest() {
		if want := min(len(seen)/100, 2); min(key%10, 2) != want || seen[key] || value != key {
			t.Fatalf("key %d came after %d others", key, len(seen))
		}
		seen[key] = true
	}
	for range c.Hottest() {
		break
	}
	if len(seen) != 1000 {
		t.Errorf("%d entries", len(seen))
	}
}
