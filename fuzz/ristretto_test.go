package fuzz

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

const (
	ristrettoKeys = 24
	pauseKey      = 1000 // its value is -1, and its Set is refused
)

type anyRistretto interface {
	Get(int) (int, bool)
	GetTTL(int) (time.Duration, bool)
	SetWithTTL(int, int, int64, time.Duration) bool
	Del(int)
	Wait()
	Clear()
	Close()
	IterValues(func(int) bool)
	RemainingCost() int64
}

// A witness records all that one cache shows its user. It can pause the cache's
// goroutine, so that writes pile up in its buffer in the same way in each run.
type witness struct {
	cache  anyRistretto
	resume chan struct{} // nil unless paused

	mu   sync.Mutex
	seen []string
	held int // values that were accepted and have not left
}

func (w *witness) see(what ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, fmt.Sprintln(what...))
}

func (w *witness) hold(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held += n
}

func (w *witness) config(maxCost int64, colliding bool) *ristretto.Config[int, int] {
	seeItem := func(event string) func(*ristretto.Item[int]) {
		return func(i *ristretto.Item[int]) { w.see(event, i.Key, i.Conflict, i.Value, i.Cost, i.Expiration) }
	}
	config := &ristretto.Config[int, int]{
		NumCounters: 100, MaxCost: maxCost, BufferItems: 4, IgnoreInternalCost: true, Metrics: true,
		OnEvict: seeItem("evict"), OnReject: seeItem("reject"),
		OnExit: func(v int) {
			if v > 0 { // only bare ristretto reports a zero for the Del of an absent key
				w.see("exit", v)
				w.hold(-1)
			}
		},
		ShouldUpdate: func(cur, prev int) bool { return (cur+prev)%5 != 0 },
		Cost: func(v int) int64 {
			if v < 0 {
				<-w.resume
				return maxCost + 1
			}
			return 2
		},
	}
	if colliding {
		config.KeyToHash = func(key int) (uint64, uint64) { return uint64(key+2) / 3, uint64(key % 3) }
	}
	return config
}

func (w *witness) settle() {
	if w.resume != nil {
		close(w.resume)
	}
	w.cache.Wait()
	w.resume = nil
}

// do carries out one operation. A value tells its key.
func (w *witness) do(op, key, serial, variant int) {
	switch {
	case op < 12:
		cost, ttl := int64(variant%4), time.Duration(variant/4-1)*3*time.Second
		if key == 0 {
			cost = 1 << 20 // never fits; as an update, it would start evictions
		}
		taken := w.cache.SetWithTTL(key, serial*ristrettoKeys+key, cost, ttl)
		if w.see("Set", taken); taken {
			w.hold(1)
		}
	case op < 17:
		w.cache.Del(key)
	case op < 23:
		w.see(w.cache.Get(key))
	case op < 25:
		w.see(w.cache.GetTTL(key))
	case op < 27 && w.resume == nil:
		w.resume = make(chan struct{})
		w.cache.SetWithTTL(pauseKey, -1, 0, 0)
	case op < 31:
		w.settle()
	default:
		w.settle()
		w.cache.Clear()
	}
	synctest.Wait()
}

// hitOften gets one key so often that the filtered cache starts to skip its filter.
func (w *witness) hitOften() {
	const key = 1
	w.do(0, key, 1, 5)
	for range 5000 {
		w.cache.Get(key)
	}
}

// account returns what was seen since the last call, and what is stored. It is
// sorted, because ristretto sweeps and clears in the order of a map.
func (w *witness) account() []string {
	w.see("room", w.cache.RemainingCost())
	w.cache.IterValues(func(v int) bool { w.see("stored", v); return false })
	seen := w.seen
	w.seen = nil
	slices.Sort(seen)
	return seen
}

func FuzzRistretto(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) { compareRistrettos(t, data) })
	})
}

func compareRistrettos(t *testing.T, s script) {
	// Victims are sampled at random, so a cache that evicts has no twin to match.
	evicting, colliding, maxCost := s.pick(3) == 0, s.pick(3) == 0, int64(1000)
	if evicting {
		maxCost = 12
	}
	var ours, theirs witness
	filtered, err := cachefilter.NewRistretto(ours.config(maxCost, colliding))
	if err != nil {
		t.Fatal(err)
	}
	bare, _ := ristretto.NewCache(theirs.config(maxCost, colliding))
	ours.cache, theirs.cache = filtered, bare
	defer func() {
		for _, w := range []*witness{&ours, &theirs} {
			w.settle()
			w.cache.Close()
		}
	}()

	if s.pick(2) == 0 {
		ours.hitOften()
		theirs.hitOften()
	}
	for serial := 1; s.more(); serial++ {
		op, key, variant := s.pick(32), s.pick(ristrettoKeys), s.pick(16)
		ours.do(op, key, serial, variant)
		theirs.do(op, key, serial, variant)
		if op == 29 || op == 30 { // both have settled
			time.Sleep(time.Duration(variant) * time.Second)
			synctest.Wait()
		}

		got, want := ours.account(), theirs.account()
		got = append(got, fmt.Sprint(filtered.Metrics.Hits(), filtered.Metrics.Misses(), filtered.Metrics.KeysAdded()))
		want = append(want, fmt.Sprint(bare.Metrics.Hits(), bare.Metrics.Misses(), bare.Metrics.KeysAdded()))
		if !evicting && !slices.Equal(got, want) {
			t.Fatalf("operation %d on key %d, with the filter:\n%s\nwithout:\n%s", op, key, got, want)
		}
		filtered.IterValues(func(v int) bool {
			if !filtered.MayContain(v % ristrettoKeys) {
				t.Errorf("the filter denies key %d", v%ristrettoKeys)
			}
			return false
		})
		if entries := filtered.FilterStats().Len; ours.resume == nil && entries != ours.held {
			t.Fatalf("%d entries in the filter, for %d values", entries, ours.held)
		}
	}
}
