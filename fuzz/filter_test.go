package fuzz

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cuckoocache/cuckoocache/concurrent"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// A hashSet is a segmented.Filter or a table.
type hashSet interface {
	AddHash(uint64) error
	ContainsHash(uint64) bool
	DeleteHash(uint64) bool
	Stats() segmented.Stats
}

// A setModel runs a filter beside the exact multiset of its keys.
type setModel[S hashSet] struct {
	t      *testing.T
	filter S
	fits   int // distinct keys
	copies map[uint64]int
	total  int
}

// A filterModel adds the operations that only a segmented.Filter has.
type filterModel struct {
	setModel[*segmented.Filter]
	config segmented.Config
}

func modelOf(t *testing.T, f *segmented.Filter, c segmented.Config) *filterModel {
	return &filterModel{setModel[*segmented.Filter]{t: t, filter: f, fits: c.MaxCapacity, copies: map[uint64]int{}}, c}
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
	return modelOf(t, f, c)
}

func (m *filterModel) step(s *script) {
	switch op := s.pick(32); {
	case op == 0:
		m.filter.Clear()
		*m = *modelOf(m.t, m.filter, m.config)
	case op == 1:
		m.thin(uint64(1 + s.pick(8)))
		m.compact()
	case op == 2 && m.total < 500:
		m.merge(m)
	case op < 5:
		part := modelOf(m.t, m.filter.Empty(), m.config)
		for range s.pick(12) {
			part.setModel.step(s)
		}
		m.merge(part)
	case op < 7:
		m.addBatch(uint64(s.pick(256)*4), s.pick(48))
	case op < 10:
		key := uint64(s.pick(256) * 4)
		present := m.filter.ContainsHash(key)
		isNew, err := m.filter.AddIfAbsentHash(key)
		if m.added(key, isNew, err); err == nil && isNew == present {
			m.t.Fatalf("AddIfAbsent(%d) = %v, and Contains was the same", key, isNew)
		}
	default:
		m.setModel.step(s)
	}
}

func (m *filterModel) addBatch(first uint64, n int) {
	keys := make([]uint64, n)
	for i := range keys {
		keys[i] = first + uint64(i%40)
	}
	n, err := m.filter.AddHashBatch(keys)
	for _, key := range keys[:n] {
		m.added(key, true, nil)
	}
	if n < len(keys) {
		m.added(keys[n], true, err)
	}
}

// thin keeps one key in n, so that there is something to compact.
func (m *filterModel) thin(n uint64) {
	for _, key := range slices.Sorted(maps.Keys(m.copies)) {
		for key%n != 0 && m.copies[key] > 0 {
			m.delete(key)
		}
	}
}

func (m *filterModel) compact() {
	was := m.filter.Stats()
	m.filter = m.filter.Compact()
	if got := m.filter.Stats(); got.Segments > was.Segments || m.total == 0 && got.Segments > 1 {
		m.t.Fatalf("compacted from %+v to %+v", was, got)
	}
}

func (m *filterModel) merge(other *filterModel) {
	before, _ := m.filter.MarshalBinary()
	sum := m.filter.Stats().FalsePositiveRate + other.filter.Stats().FalsePositiveRate
	if err := m.filter.Merge(other.filter); err != nil {
		after, _ := m.filter.MarshalBinary()
		if !errors.Is(err, segmented.ErrFull) || m.total+other.total <= m.config.Capacity || !bytes.Equal(before, after) {
			m.t.Fatalf("a merge of %d and %d keys was wrongly refused, or changed the filter: %v", m.total, other.total, err)
		}
		return
	}
	for key, n := range maps.Clone(other.copies) {
		m.copies[key] += n
	}
	m.total += other.total
	got := m.filter.Stats()
	if got.FalsePositiveRate > sum*1.000001 {
		m.t.Fatalf("the rates add up to %.3g: %+v", sum, got)
	}
	if got.Segments > 1 {
		m.fits = m.config.Capacity // it may now reach its rate before MaxCapacity
	}
}

func (m *setModel[S]) step(s *script) {
	first, n := uint64(s.pick(256)*4), uint64(1+s.pick(24))
	switch op := s.pick(9); {
	case op < 4:
		for key := first; key < first+n; key++ {
			m.added(key, true, m.filter.AddHash(key))
		}
	case op < 5:
		m.addTwin(first)
	default:
		for key := first; key < first+n; key++ {
			m.delete(key)
		}
	}
}

// addTwin adds a new key that collides with one in the filter.
func (m *setModel[S]) addTwin(from uint64) {
	for key := from; key < from+2000; key++ {
		if m.filter.ContainsHash(key) && m.copies[key] == 0 {
			m.added(key, true, m.filter.AddHash(key))
			return
		}
	}
}

func (m *setModel[S]) added(key uint64, stored bool, err error) {
	// Repeats of a key can hold a slot in each generation, so the promise of
	// room is in terms of adds.
	full := errors.Is(err, segmented.ErrFull) || errors.Is(err, concurrent.ErrFull)
	if err != nil && (!full || m.total < m.fits || m.copies[key] > 0) {
		m.t.Fatalf("key %d, with %d stored of %d: %v", key, m.total, m.fits, err)
	}
	if err == nil && stored {
		m.copies[key]++
		m.total++
	}
}

func (m *setModel[S]) delete(key uint64) {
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

func (m *setModel[S]) check() {
	for key := range m.copies {
		if !m.filter.ContainsHash(key) {
			m.t.Fatalf("key %d is lost: %+v", key, m.filter.Stats())
		}
	}
	if got := m.filter.Stats().Len; got != m.total {
		m.t.Fatalf("Len = %d, want %d", got, m.total)
	}
}

func (m *setModel[S]) drain() {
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

// A table is a concurrent.Table under the filter's names.
type table struct{ *concurrent.Table }

func (t table) AddHash(hash uint64) error     { return t.Add(hash) }
func (t table) ContainsHash(hash uint64) bool { return t.Contains(hash) }
func (t table) DeleteHash(hash uint64) bool   { return t.Delete(hash) }

func FuzzTable(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		s := script(data)
		capacity := 1 + s.pick(256)
		inner, err := concurrent.New(capacity)
		if err != nil {
			t.Fatal(err)
		}
		m := setModel[table]{t: t, filter: table{inner}, fits: capacity, copies: map[uint64]int{}}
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
		m := modelOf(t, filter, segmented.Config{MaxCapacity: math.MaxInt})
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
