package cachefilter_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

type intRistrettoConfig = ristretto.Config[int, int]

// openRistretto fills in what config leaves out. Costs count as they are given.
func openRistretto[K ristretto.Key](tb testing.TB, config ristretto.Config[K, int]) *cachefilter.Ristretto[K, int] {
	tb.Helper()
	if config.NumCounters == 0 {
		config.NumCounters = 10 * config.MaxCost
	}
	if config.BufferItems == 0 {
		config.BufferItems = 64
	}
	config.IgnoreInternalCost = true
	c, err := cachefilter.NewRistretto(&config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Close)
	return c
}

// wantExactFilter checks a cache whose values are their keys, and returns their number.
func wantExactFilter(t *testing.T, c *cachefilter.Ristretto[int, int]) (stored int) {
	t.Helper()
	c.Wait()
	c.IterValues(func(key int) bool {
		if stored++; !c.MayContain(key) {
			t.Errorf("the filter denies key %d", key)
		}
		return t.Failed()
	})
	if entries := c.FilterStats().Len; entries != stored {
		t.Fatalf("%d entries in the filter, for %d values", entries, stored)
	}
	return stored
}

// An upgrade of ristretto that adds a field or a method fails here.
func TestRistrettoHasAllOfRistrettosAPI(t *testing.T) {
	var fields []string
	for field := range reflect.TypeFor[intRistrettoConfig]().Fields() {
		fields = append(fields, field.Name)
	}
	const passedOn = "NumCounters MaxCost BufferItems Metrics OnEvict OnReject OnExit ShouldUpdate KeyToHash Cost IgnoreInternalCost TtlTickerDurationInSec"
	if got := strings.Join(fields, " "); got != passedOn {
		t.Errorf("Config has the fields %s", got)
	}
	for theirs, ours := range map[any]any{
		(*ristretto.Cache[int, int])(nil): (*cachefilter.Ristretto[int, int])(nil),
		(*ristretto.Metrics)(nil):         (*cachefilter.RistrettoMetrics)(nil),
	} {
		for method, bare := range reflect.ValueOf(theirs).Methods() {
			filtered := reflect.ValueOf(ours).MethodByName(method.Name)
			if !filtered.IsValid() || filtered.Type() != bare.Type() {
				t.Fatalf("%T lacks %s %s", ours, method.Name, bare.Type())
			}
			var args []reflect.Value
			for in := range bare.Type().Ins() {
				args = append(args, reflect.Zero(in))
			}
			if !slices.EqualFunc(filtered.Call(args), bare.Call(args), reflect.Value.Equal) {
				t.Errorf("%s on a nil %T gives another result than ristretto's", method.Name, ours)
			}
		}
	}
	if c := (*cachefilter.Ristretto[int, int])(nil); c.MayContain(1) || c.FilterStats().Len != 0 {
		t.Error("a nil cache has keys")
	}
}

func TestNewRistrettoNamesWhatIsWrong(t *testing.T) {
	for cause, config := range map[string]*intRistrettoConfig{
		"nil":                    nil,
		"NumCounters":            {MaxCost: 1, BufferItems: 1},
		"MaxCost":                {NumCounters: 10, BufferItems: 1},
		"BufferItems":            {NumCounters: 10, MaxCost: 1},
		"TtlTickerDurationInSec": {NumCounters: 10, MaxCost: 1, BufferItems: 1, TtlTickerDurationInSec: -1},
	} {
		if c, err := cachefilter.NewRistretto(config); c != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("error %q does not say %s", err, cause)
		}
	}
}

func TestNewRistrettoLeavesTheConfigAsItWas(t *testing.T) {
	config := intRistrettoConfig{NumCounters: 10, MaxCost: 1, BufferItems: 1}
	before := config
	c, err := cachefilter.NewRistretto(&config)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if !reflect.DeepEqual(config, before) || c.Metrics != nil {
		t.Errorf("Config is %+v, and Metrics %v", config, c.Metrics)
	}
}

type eitherRistretto[K ristretto.Key] interface {
	Get(K) (int, bool)
	GetTTL(K) (time.Duration, bool)
	SetWithTTL(K, int, int64, time.Duration) bool
	Del(K)
	Wait()
	Clear()
	Close()
	MaxCost() int64
	UpdateMaxCost(int64)
	RemainingCost() int64
}

// ristrettoStory uses every field of Config, and returns all that a user can see.
func ristrettoStory[K ristretto.Key](keyOf func(int) K, open func(*ristretto.Config[K, int]) (eitherRistretto[K], fmt.Stringer)) (story []string) {
	var mu sync.Mutex
	tell := func(what ...any) {
		mu.Lock()
		defer mu.Unlock()
		story = append(story, fmt.Sprintln(what...))
	}
	start := time.Now()
	tellItem := func(event string) func(*ristretto.Item[int]) {
		return func(i *ristretto.Item[int]) {
			tell(event, i.Key, i.Conflict, i.Value, i.Cost, i.Expiration.Sub(start))
			i.Value += 100
		}
	}
	c, metrics := open(&ristretto.Config[K, int]{
		NumCounters: 100, MaxCost: 100, BufferItems: 64, Metrics: true, TtlTickerDurationInSec: 60,
		OnEvict: tellItem("evict"), OnReject: tellItem("reject"),
		OnExit:       func(v int) { tell("exit", v) },
		Cost:         func(v int) int64 { return int64(v) },
		ShouldUpdate: func(cur, prev int) bool { return cur > prev },
	})
	look := func(key int) {
		c.Wait()
		tell(c.Get(keyOf(key)))
		tell(c.GetTTL(keyOf(key)))
		tell(c.MaxCost(), c.RemainingCost(), metrics)
	}
	set := func(key, value int, cost int64, ttl time.Duration) {
		taken := c.SetWithTTL(keyOf(key), value, cost, ttl)
		c.Wait()
		tell(taken)
		look(key)
	}
	look(0)
	set(0, 5, 0, 0)    // with the internal cost, one entry fits
	set(0, 6, 0, 0)    // an update
	set(0, 4, 0, 0)    // which ShouldUpdate refuses
	set(0, 9, 0, -1)   // a negative TTL
	set(1, 7, 1000, 0) // too large
	set(2, 8, 3, 0)    // evicts 0
	look(0)
	c.Del(keyOf(2))
	look(2)
	set(3, 0, 1, time.Second) // the zero value
	for range 2 {
		time.Sleep(20 * time.Second) // past its TTL, and then past the sweep
		look(3)
	}
	c.UpdateMaxCost(200)
	set(4, 1, 1, time.Hour)
	c.Clear()
	look(4)
	set(5, 2, 1, 0)
	c.Close()
	set(6, 3, 1, 0)
	return story
}

func wantRistrettosStory[K ristretto.Key](t *testing.T, keyOf func(int) K, keyToHash func(K) (uint64, uint64)) {
	t.Run(fmt.Sprintf("%T", keyOf(0)), func(t *testing.T) {
		var got, want []string
		synctest.Test(t, func(*testing.T) {
			want = ristrettoStory(keyOf, func(config *ristretto.Config[K, int]) (eitherRistretto[K], fmt.Stringer) {
				config.KeyToHash, config.BufferItems = keyToHash, 1000 // which never fills
				c, _ := ristretto.NewCache(config)
				return c, c.Metrics
			})
		})
		synctest.Test(t, func(*testing.T) {
			got = ristrettoStory(keyOf, func(config *ristretto.Config[K, int]) (eitherRistretto[K], fmt.Stringer) {
				config.KeyToHash, config.BufferItems = keyToHash, 1000
				c, _ := cachefilter.NewRistretto(config)
				return c, c.Metrics
			})
		})
		if !slices.Equal(got, want) {
			t.Errorf("with the filter:\n%s\nwithout:\n%s", got, want)
		}
	})
}

func wantRistrettosStoryOfIntegers[K ~uint64 | ~byte | ~int | ~uint | ~int32 | ~uint32 | ~int64](t *testing.T) {
	wantRistrettosStory(t, func(n int) K { return -K(n) }, nil)
}

func TestRistrettoBehavesAsRistrettoWithEveryKeyType(t *testing.T) {
	type (
		name  string
		blob  []byte
		rowID int64
	)
	wantRistrettosStory(t, func(n int) string { return strings.Repeat("k", n) }, nil)
	wantRistrettosStory(t, func(n int) name { return name(strconv.Itoa(n)) }, nil)
	wantRistrettosStory(t, func(n int) []byte { return make([]byte, n) }, nil)
	wantRistrettosStory(t, func(n int) blob { return make(blob, n) }, nil)
	wantRistrettosStoryOfIntegers[uint64](t)
	wantRistrettosStoryOfIntegers[byte](t)
	wantRistrettosStoryOfIntegers[int](t)
	wantRistrettosStoryOfIntegers[uint](t)
	wantRistrettosStoryOfIntegers[int32](t)
	wantRistrettosStoryOfIntegers[uint32](t)
	wantRistrettosStoryOfIntegers[int64](t)
	wantRistrettosStoryOfIntegers[rowID](t)

	// No key is spelled the same way twice: only KeyToHash says which are equal.
	spelling := 0
	wantRistrettosStory(t, func(n int) string { spelling++; return fmt.Sprint(n, spelling) },
		func(key string) (uint64, uint64) { return uint64(key[0]), 7 })
}

func TestDeniedKeysNeverReachRistretto(t *testing.T) {
	exits := 0
	c := openRistretto(t, intRistrettoConfig{MaxCost: 10, BufferItems: 1, Metrics: true, OnExit: func(int) { exits++ }})
	for key := range 1000 {
		c.Get(key)
		c.Del(key)
	}
	c.Wait()
	if m := c.Metrics; m.Misses() != 1000 || m.GetsKept()+m.GetsDropped() != 0 || exits != 0 {
		t.Errorf("%d calls of OnExit; %s", exits, m)
	}
}

func TestRistrettoMetricsLeaveOutOurOwnGets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := openRistretto(t, intRistrettoConfig{MaxCost: 1000, BufferItems: 1, Metrics: true})
		for key := range 100 {
			c.Set(key, key, 1)
			synctest.Wait() // so that the sketch keeps up
		}
		if m := c.Metrics; m.Hits()+m.Misses()+m.GetsKept()+m.GetsDropped() != 0 || m.KeysAdded() != 100 {
			t.Errorf("after Sets alone: %s", m)
		}
		for key := range 400 {
			c.Get(key % 100)
			synctest.Wait()
		}
		if m := c.Metrics; m.Hits() != 400 || m.GetsKept() != 400 || m.Ratio() != 1 {
			t.Errorf("after 400 hits: %s", m)
		}
	})
}

func TestKeyThatKeepsMissingGetsIntoRistretto(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := openRistretto(t, intRistrettoConfig{MaxCost: 1, NumCounters: 1000, BufferItems: 1})
		ask := func(key int) (hit bool) {
			if _, hit = c.Get(key); !hit {
				c.Set(key, key, 1)
			}
			synctest.Wait()
			return hit
		}
		for range 5 {
			ask(1)
		}
		misses := 0
		for ; !ask(2); misses++ {
			if misses == 10 {
				t.Fatal("a key that is asked for twice as often is still refused")
			}
		}
		if misses < 3 {
			t.Errorf("it got in after %d misses, so the test proves nothing", misses)
		}
	})
}

func TestRistrettoFilterIsExactAtRest(t *testing.T) {
	rng := testseed.Rand(t)
	synctest.Test(t, func(t *testing.T) {
		c := openRistretto(t, intRistrettoConfig{MaxCost: 200, Metrics: true, ShouldUpdate: func(cur, _ int) bool { return cur%5 != 0 }})
		for range 5 {
			for range 3000 {
				switch key := rng.IntN(300); rng.IntN(4) {
				case 0:
					c.Del(key)
				case 1:
					c.Get(key)
				default:
					c.SetWithTTL(key, key, 1+rng.Int64N(5), time.Duration(key%2)*time.Second)
				}
			}
			before := wantExactFilter(t, c)
			time.Sleep(time.Minute)
			if m := c.Metrics; wantExactFilter(t, c) == before || m.KeysEvicted() == 0 || m.KeysUpdated() == 0 {
				t.Errorf("the test misses expiry, evictions or updates: %s", m)
			}
			c.Set(1000, 1000, 1) // may still be queued
			if c.Clear(); wantExactFilter(t, c) != 0 {
				t.Error("Clear left values")
			}
		}
	})
}

func TestRistrettoFilterIsExactAfterItsBufferOverflows(t *testing.T) {
	resume := make(chan struct{})
	c := openRistretto(t, intRistrettoConfig{MaxCost: 100_000, Cost: func(int) int64 { <-resume; return 1 }})
	c.Set(-1, -1, 1)
	c.Wait()
	taken := 1
	for key := range 40_000 {
		if c.Set(key, key, 0) {
			taken++
		}
	}
	updated := c.Set(-1, -1, 1)
	close(resume)
	if stored := wantExactFilter(t, c); stored != taken || taken > 40_000 || !updated {
		t.Errorf("%d of %d accepted values are stored; the update returned %v", stored, taken, updated)
	}
}

func TestRistrettoFilterFollowsTheEntriesAndNotNumCounters(t *testing.T) {
	for _, tc := range []struct{ counters, entries, bytes int }{{10_000_000, 100, 50_000}, {16, 100_000, 500_000}} {
		c := openRistretto(t, intRistrettoConfig{NumCounters: int64(tc.counters), MaxCost: int64(tc.entries)})
		for key := range tc.entries {
			if c.Set(key, key, 1); key%10_000 == 0 {
				c.Wait()
			}
		}
		stored, passed := wantExactFilter(t, c), 0
		for key := range 100_000 {
			if c.MayContain(-1 - key) {
				passed++
			}
		}
		if s := c.FilterStats(); stored != tc.entries || s.Bytes > tc.bytes || passed > 200 {
			t.Errorf("%+v: %d stored, and %d absent keys passed; %+v", tc, stored, passed, s)
		}
	}
}

func TestCollisionInRistrettoCostsOnlyAFalsePositive(t *testing.T) {
	c := openRistretto(t, intRistrettoConfig{MaxCost: 10, KeyToHash: func(key int) (uint64, uint64) { return 1, uint64(key) }})
	c.Set(1, 1, 1)
	c.Del(2)       // ristretto's policy forgets the hash, and its store keeps key 1
	c.Set(2, 2, 1) // so this is admitted, and then dropped with no callback
	c.Wait()
	for _, key := range []int{1, 0} { // a second hash of 0 matches any
		if v, ok := c.Get(key); v != 1 || !ok {
			t.Errorf("Get(%d) = %d, %v", key, v, ok)
		}
	}
	if _, ok := c.Get(2); ok || c.FilterStats().Len != 2 {
		t.Errorf("key 2 is stored: %v; the filter has %d entries", ok, c.FilterStats().Len)
	}
}

func ExampleNewRistretto() {
	// In place of ristretto.NewCache, and *ristretto.Cache[string, int].
	cache, err := cachefilter.NewRistretto(&ristretto.Config[string, int]{
		NumCounters: 1e5, MaxCost: 1 << 20, BufferItems: 64, Metrics: true,
	})
	if err != nil {
		panic(err)
	}
	defer cache.Close()

	cache.Set("apples", 3, 1)
	cache.Wait()
	fmt.Println(cache.Get("apples"))
	fmt.Println(cache.Get("pears")) // the filter answers
	fmt.Println(cache.Metrics.Ratio(), cache.FilterStats().Len)
	// Output:
	// 3 true
	// 0 false
	// 0.5 1
}

func BenchmarkRistretto(b *testing.B) {
	b.Run("string", func(b *testing.B) { benchmarkRistretto(b, func(n int) string { return fmt.Sprintf("key:%012d", n) }) })
	b.Run("uint64", func(b *testing.B) { benchmarkRistretto(b, func(n int) uint64 { return uint64(n) }) })
	b.Run("bytes", func(b *testing.B) {
		benchmarkRistretto(b, func(n int) []byte { return fmt.Appendf(nil, "key:%012d", n) })
	})
}

func benchmarkRistretto[K ristretto.Key](b *testing.B, keyOf func(int) K) {
	const entries = 1 << 13
	c := openRistretto(b, ristretto.Config[K, int]{MaxCost: entries})
	var stored, absent [entries]K
	for i := range entries {
		stored[i], absent[i] = keyOf(i), keyOf(entries+i)
		c.Set(stored[i], i, 1)
	}
	c.Wait()
	run := func(name string, do func(i int)) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				do(i % entries)
			}
			c.Wait()
		})
	}
	run("miss", func(i int) { c.Get(absent[i]) })
	run("hit", func(i int) { c.Get(stored[i]) })
	run("update", func(i int) { c.Set(stored[i], i, 1) })
	run("insert and Del", func(i int) { c.Set(absent[i], i, 1); c.Del(absent[i]) })
}
