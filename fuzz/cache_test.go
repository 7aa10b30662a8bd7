package fuzz

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// A cacheModel knows every value that is in the cache, since OnEvict tells it of
// each that leaves.
type cacheModel struct {
	t     *testing.T
	cache *cachefilter.Cache[any, *value]

	mu     sync.Mutex
	latest map[any]*value
}

type value struct {
	cost    int64
	expires time.Time
	left    bool
}

func (v *value) expired() bool { return !v.expires.IsZero() && !time.Now().Before(v.expires) }

// keyOf gives pairs of keys one hash: Go hashes an interface by its value alone.
func keyOf(n int) any {
	if n%2 == 0 {
		return int64(n / 2)
	}
	return uint64(n / 2)
}

func (m *cacheModel) onEvict(key any, v *value, why cachefilter.Cause) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v.left || why == cachefilter.Expired && !v.expired() {
		m.t.Errorf("key %v left twice or early, as %v", key, why)
	}
	v.left = true
}

func (m *cacheModel) note(key any, v *value) *value {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.latest[key]
	m.latest[key] = v
	return old
}

func (m *cacheModel) step(s *script) {
	c, key := m.cache, keyOf(s.pick(48))
	var old *value
	switch op := s.pick(32); {
	case op < 14:
		v, ttl := &value{cost: int64(1 + s.pick(5))}, time.Duration(s.pick(4))*time.Second
		if ttl > 0 {
			v.expires = time.Now().Add(ttl)
		}
		stored := c.SetWithTTL(key, v, v.cost, ttl)
		if stored != (v.cost <= c.MaxCost()) {
			m.t.Fatalf("Set at cost %d = %v, with MaxCost %d", v.cost, stored, c.MaxCost())
		}
		if !stored {
			v = nil
		}
		old = m.note(key, v)
	case op < 17:
		c.Del(key)
		old = m.note(key, nil)
	case op < 27:
		got, err := c.GetOrLoad(context.Background(), key)
		if m.note(key, got) != got || err != nil || got.expired() {
			m.t.Fatalf("GetOrLoad(%v) gave a wrong value, or %v", key, err)
		}
		if c.MaxCost() == 0 {
			m.note(key, nil)
		}
	case op < 30:
		time.Sleep(time.Duration(s.pick(8)) * 250 * time.Millisecond)
	case op < 31:
		c.UpdateMaxCost(int64(s.pick(64)))
	default:
		c.Clear()
	}
	if s.pick(2) == 0 {
		m.check(old)
	}
}

func (m *cacheModel) check(superseded *value) {
	m.cache.Wait()
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	if superseded != nil && !superseded.left {
		m.t.Fatal("OnEvict missed a value")
	}
	entries, cost := 0, int64(0)
	for key, v := range m.latest {
		_, cached := m.cache.GetTTL(key)
		if want := v != nil && !v.left; cached != want || want && (v.expired() || !m.cache.MayContain(key)) {
			m.t.Fatalf("key %v: cached is %v, and its value is %+v", key, cached, v)
		}
		if cached {
			entries, cost = entries+1, cost+v.cost
		}
	}
	for key, v := range m.cache.All() {
		if v != m.latest[key] {
			m.t.Fatalf("key %v has a wrong value", key)
		}
	}
	if s := m.cache.Stats(); s.Entries != entries || s.Filter.Len != entries || s.Cost != cost || cost > s.MaxCost {
		m.t.Fatalf("want %d entries of cost %d: %+v", entries, cost, s)
	}
}

func FuzzCache(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			s, m := script(data), &cacheModel{t: t, latest: map[any]*value{}}
			var err error
			m.cache, err = cachefilter.New(cachefilter.Config[any, *value]{
				MaxCost: int64(1 + s.pick(64)),
				OnEvict: m.onEvict,
				Load: func(_ context.Context, key any) (*value, error) {
					v := &value{cost: 1}
					m.note(key, v)
					return v, nil
				},
			})
			if err != nil {
				t.Fatal(err)
			}
			defer m.cache.Close()
			for s.more() {
				m.step(&s)
			}
			m.cache.Close()
			m.check(nil)
		})
	})
}
