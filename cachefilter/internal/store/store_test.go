package store

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/policy"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

type claim struct{ key int }

type intStore struct{ *Store[int, int, claim] }

func newStore(stripes int, onExit func(Exit[int, int])) intStore {
	c := clock.New()
	return intStore{New(Config[int, int, claim]{
		Clock: c, Stripes: stripes, MaxAbsences: 3, OnExit: onExit, OnDeadline: func(clock.Instant) {},
		KeyOf: func(c *claim) *int { return &c.key }, OnObsolete: func(*claim, Cause) bool { return false },
	})}
}

func (s intStore) entry(key, value int, cost int64, expires clock.Instant) *Entry[int, int] {
	e := s.NewEntry(s.Hash(key), key)
	e.Value, e.Expires = value, expires
	e.SetCost(cost)
	return e
}

func (s intStore) set(key, value int) Result[int, int] {
	return s.Put(s.entry(key, value, 1, clock.Never), Unread)
}

func (s intStore) del(key int) Result[int, int] { return s.Delete(s.Hash(key), key, Deleted, Doubts{}) }

func (s intStore) get(key int) *Entry[int, int] {
	if hash := s.Hash(key); s.MayContain(hash) {
		return s.Lookup(hash, key)
	}
	return nil
}

func (s intStore) claim(key int) *claim {
	c := &claim{key}
	for seen := (State[int, int, claim]{}); !s.Claim(s.Hash(key), c, &seen); {
	}
	return c
}

func TestLayoutFitsCacheLines(t *testing.T) {
	if unsafe.Sizeof(uintptr(0)) != 8 {
		t.Skip("the padding is for 64 bits")
	}
	var st stripe[int, claim]
	if unsafe.Sizeof(st)%cacheLine != 0 || unsafe.Offsetof(st.left)+8*uintptr(Replaced) >= cacheLine-8 ||
		unsafe.Sizeof(bucket[int, int]{}) != cacheLine || unsafe.Sizeof(Entry[string, int]{})+16 != cacheLine {
		t.Errorf("a stripe takes %d bytes", unsafe.Sizeof(st))
	}
}

// The test plays the policy, whose view must match the store's at rest.
func TestStoreAgreesWithAMapAndWithWhatItTellsThePolicy(t *testing.T) {
	rng := testseed.Rand(t)
	synctest.Test(t, func(t *testing.T) {
		stored, left := 0, 0
		deliver := func(x Exit[int, int]) {
			if x.Entry != nil {
				left++
				x.Done()
			}
		}
		s := newStore(2, deliver)
		model, told := map[int]*Entry[int, int]{}, int64(0)
		for round := range 200 {
			keys, writes := 1<<rng.IntN(13), rng.IntN(4)
			for range 1000 {
				key := rng.IntN(keys)
				switch op := rng.IntN(4); {
				case op <= writes:
					ttl := time.Duration(rng.IntN(20)) * time.Second
					model[key] = s.entry(key, round, 1+rng.Int64N(2), s.config.Clock.Now().Plus(ttl))
					deliver(s.Put(model[key], Unread).Exit)
					stored++
				case op == 3 && model[key] != nil:
					told -= s.Evict(model[key].ID)
					if id := model[key].ID; s.Find(id) != nil || s.Evict(id) != 0 {
						t.Fatal("an entry outlived its eviction")
					}
					delete(model, key)
				default:
					deliver(s.del(key).Exit)
					delete(model, key)
				}
			}
			time.Sleep(time.Second)
			_, next := s.Expire()
			maps.DeleteFunc(model, func(_ int, e *Entry[int, int]) bool { return e.Expires <= s.config.Clock.Now() })
			if round%50 == 49 {
				s.Clear(Doubts{}, deliver)
				clear(model)
			}

			for stripe := range s.Stripes() {
				for _, a := range s.Arrivals(stripe) {
					told += a.Cost
				}
			}
			_, departed := s.Departures()
			told -= departed
			for key, e := range model {
				if s.get(key) != e || s.Find(e.ID) != &e.Node || e.Expires < next {
					t.Fatalf("round %d: key %d is lost, or its deadline is", round, key)
				}
			}
			if sum, err := s.Totals(), s.Verify(); err != nil || sum.Entries != len(model) || sum.Cost != told || stored-left != len(model) {
				t.Fatalf("round %d: %+v, %v; want %d entries of cost %d; %d did not leave", round, sum, err, len(model), told, stored-left)
			}
		}
		s.AwaitExits()
	})
}

func TestOnlyAnUpdateOfTheSameCostKeepsItsID(t *testing.T) {
	s := newStore(1, nil)
	s.set(1, 1)
	first := s.get(1).ID
	if r := s.set(1, 2); r.Resized || s.get(1).ID != first {
		t.Error("the policy has to hear of an update")
	}
	s.del(1)
	s.set(1, 3)
	second := s.get(1).ID
	s.Put(s.entry(1, 4, 2, clock.Never), Unread)
	if s.Find(first) != nil || s.Find(second) != nil || len(s.Arrivals(0)) != 3 {
		t.Error("an old place in a queue still leads to the key")
	}
}

func TestOutboxStaysWithinItsShareOfTheSlack(t *testing.T) {
	for slack, want := range map[int64]int{0: 1, 20: 11, policy.MaxCost: maxBatches * batchSize} {
		s, n := newStore(1, nil), 1
		for s.SetSlack(slack); s.set(n, n).Outbox != Now; {
			n++
		}
		if n != want {
			t.Errorf("slack %d: write %d must hand over, want %d", slack, n, want)
		}
	}
}

func TestReaderFindsKeysWhileTheirTableIsRebuilt(t *testing.T) {
	s := newStore(1, nil)
	var stable atomic.Int64
	var done atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for i := 0; !done.Load(); i++ {
			if n := int(stable.Load()); n > 0 && s.get(-1-i%n) == nil {
				t.Errorf("key %d was not found", -1-i%n)
				return
			}
		}
	})
	for round := range 300 {
		for key := range 300 {
			s.set(key, key)
		}
		if round < 8 { // they land behind full buckets
			s.set(-1-round, 0)
			stable.Add(1)
		}
		for key := range 300 {
			s.del(key)
		}
	}
	done.Store(true)
	reader.Wait()
}

func TestClearIsOneStepForReaders(t *testing.T) {
	s := newStore(MaxStripes, nil)
	for range 200 {
		for key := range 64 {
			s.set(key, key)
		}
		var clearer sync.WaitGroup
		clearer.Go(func() { s.Clear(Doubts{}, nil) })
		for key := 0; s.get(key) != nil; key = (key + 1) % 64 {
		}
		for key := range 64 {
			if s.get(key) != nil {
				t.Fatal("one key was cleared before another")
			}
		}
		clearer.Wait()
	}
}

func TestOnlyTheLatestUnfencedClaimStores(t *testing.T) {
	s := newStore(1, nil)
	land := func(c *claim) bool {
		return s.StoreLoaded(s.Hash(1), 1, c, s.entry(1, 1, 1, clock.Never), Unread).Stored
	}
	for name, fence := range map[string]func(){
		"Put": func() { s.set(1, 2) }, "Delete": func() { s.del(1) }, "Clear": func() { s.Clear(Doubts{}, nil) },
		"Claim": func() { s.del(0); s.claim(1) },
	} {
		for _, earlierKey := range []int{0, 1} { // the first claim of a stripe is kept apart
			s.Clear(Doubts{}, nil)
			s.claim(earlierKey)
			c := s.claim(1)
			if fence(); land(c) {
				t.Errorf("%s did not fence", name)
			}
		}
	}
	if c := s.claim(1); !land(c) || land(c) {
		t.Error("a claim must store once")
	}
	if s.Close(nil); land(s.claim(1)) || s.set(1, 1).Stored {
		t.Error("a closed store took a value")
	}
}

func TestOldestAbsenceGoesFirst(t *testing.T) {
	s := newStore(8, nil)
	for key := range 5 {
		s.StoreMissing(s.Hash(key), key, s.claim(key), s.NewAbsence(s.Hash(key), key))
	}
	s.set(3, 3)
	if keys := slices.Sorted(s.Keys); !slices.Equal(keys, []int{2, 3, 4}) || s.LookupAbsence(s.Hash(3), 3) != nil {
		t.Errorf("keys are %v", keys)
	}
	for range 100 { // those that are forgotten take no place
		s.StoreMissing(s.Hash(9), 9, s.claim(9), s.NewAbsence(s.Hash(9), 9))
		s.del(9)
	}
	if s.Totals().Absences != 2 || len(s.absences.ids) > 10 {
		t.Errorf("%d absences, and %d in the queue", s.Totals().Absences, len(s.absences.ids))
	}
}

func BenchmarkLookup(b *testing.B) {
	s := newStore(16, nil)
	for key := range 1 << 13 {
		s.set(key, key)
	}
	for i := 0; b.Loop(); i++ {
		s.get(i & (1<<14 - 1))
	}
}

func BenchmarkPutAndDelete(b *testing.B) {
	s := newStore(16, nil)
	for i := 0; b.Loop(); i++ {
		if s.set(i, i).Outbox == Now {
			s.Arrivals(s.StripeOf(s.Hash(i)))
		}
		s.del(i - 1<<13)
	}
}
