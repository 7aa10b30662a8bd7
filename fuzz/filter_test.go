package fuzz

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// A filterModel runs a filter beside the exact multiset of its keys.
type filterModel struct {
	t      *testing.T
	filter *segmented.Filter
	fits   int // distinct keys
	copies map[uint64]int
	total  int
}

// newFilterModel favours small filters with narrow fingerprints, in which keys
// collide, segments split and the stash fills.
func newFilterModel(t *testing.T, s *script) *filterModel {
	doublings := s.pick(7)
	c := segmented.Config{
		Capacity:        1 + s.pick(40),
		BucketSize:      2 << s.pick(3),
		FingerprintBits: 8 + doublings + min(doublings, 1) + [...]int{0, 0, 0, 1, 4, 8, 17}[s.pick(7)],
		MaxKicks:        [...]int{0, 1, 5}[s.pick(3)],
		Seed:            uint64(1 + s.pick(256)),
	}
	c.MaxCapacity = c.Capacity << doublings
	f, err := segmented.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return &filterModel{t: t, filter: f, fits: c.MaxCapacity, copies: map[uint64]int{}}
}

func (m *filterModel) step(s *script) {
	first, n := uint64(s.pick(256)*4), uint64(1+s.pick(24))
	switch op := s.pick(32); {
	case op == 0:
		m.filter.Clear()
		m.copies, m.total = map[uint64]int{}, 0
	case op < 14:
		for key := first; key < first+n; key++ {
			m.added(key, true, m.filter.AddHash(key))
		}
	case op < 18:
		present := m.filter.ContainsHash(first)
		isNew, err := m.filter.AddIfAbsentHash(first)
		if m.added(first, isNew, err); err == nil && isNew == present {
			m.t.Fatalf("AddIfAbsent(%d) = %v, and Contains was the same", first, isNew)
		}
	case op < 21:
		m.addTwin(first)
	default:
		for key := first; key < first+n; key++ {
			m.delete(key)
		}
	}
}

// addTwin adds a new key that collides with one in the filter.
func (m *filterModel) addTwin(from uint64) {
	for key := from; key < from+2000; key++ {
		if m.filter.ContainsHash(key) && m.copies[key] == 0 {
			m.added(key, true, m.filter.AddHash(key))
			return
		}
	}
}

func (m *filterModel) added(key uint64, stored bool, err error) {
	// Repeats of a key can hold a slot in each generation, so the promise of
	// room is in terms of adds.
	if err != nil && (!errors.Is(err, segmented.ErrFull) || m.total < m.fits || m.copies[key] > 0) {
		m.t.Fatalf("key %d, with %d stored of %d: %v", key, m.total, m.fits, err)
	}
	if err == nil && stored {
		m.copies[key]++
		m.total++
	}
}

func (m *filterModel) delete(key uint64) {
	if m.copies[key] == 0 {
		return
	}
	if !m.filter.DeleteHash(key) {
		m.t.Fatalf("key %d could not be deleted", key)
	}
	if m.copies[key]--; m.copies[key] == 0 {
		delete(m.copies, key)
	}
	m.total--
}

func (m *filterModel) check() {
	for key := range m.copies {
		if !m.filter.ContainsHash(key) {
			m.t.Fatalf("key %d is lost: %+v", key, m.filter.Stats())
		}
	}
	if got := m.filter.Len(); got != m.total {
		m.t.Fatalf("Len = %d, want %d", got, m.total)
	}
}

func (m *filterModel) drain() {
	m.check()
	for key, n := range m.copies {
		for range n {
			m.delete(key)
		}
	}
	if s := m.filter.Stats(); s.Len != 0 || s.LoadFactor != 0 || s.Stashed != 0 || s.Repeated != 0 {
		m.t.Fatalf("not empty: %+v", s)
	}
}

func FuzzFilter(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		s := script(data)
		m := newFilterModel(t, &s)
		for s.more() {
			m.step(&s)
			m.check()
		}
		m.drain()
	})
}

func FuzzConfig(f *testing.F) {
	f.Add(1000, 0, 0.0, 0, 0, 0)
	f.Add(7, 7, 1e-8, 8, 0, 1)
	f.Add(1, math.MaxInt32/8, 0.03, 2, 0, 65536)
	f.Add(100, 800, 0.0, 4, 12, 3)
	f.Add(math.MaxInt, -1, math.NaN(), 3, 33, -1)
	f.Fuzz(func(t *testing.T, capacity, maxCapacity int, rate float64, bucketSize, bits, kicks int) {
		if capacity > 1<<16 && uint64(capacity) <= 1<<36 {
			capacity %= 1 << 16 // valid, but too large to build again and again
		}
		c := segmented.Config{
			Capacity: capacity, MaxCapacity: maxCapacity, FalsePositiveRate: rate,
			BucketSize: bucketSize, FingerprintBits: bits, MaxKicks: kicks, Seed: 1,
		}
		filter, err := segmented.New(c)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "segmented: ") {
				t.Fatalf("%+v: %v", c, err)
			}
			return
		}
		m := &filterModel{t: t, filter: filter, fits: math.MaxInt, copies: map[uint64]int{}}
		for key := range uint64(max(capacity, min(maxCapacity, 2000))) {
			m.added(key, true, filter.AddHash(key))
		}
		m.check()
		if s := filter.Stats(); rate > 0 && s.FalsePositiveRate > rate {
			t.Fatalf("%+v: %+v", c, s)
		}
		m.filter = restored(t, filter)
		m.check()
	})
}
