package fuzz

import (
	"context"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// A cacheModel knows every value that is in the cache, since OnEvict tells it of
// each that leaves.
type cacheModel struct {
	t      *testing.T
	config cachefilter.Config[any, *value]
	cache  *cachefilter.Cache[any, *value]

	mu         sync.Mutex
	latest     map[any]*value
	superseded []*value // OnEvict must have had them by the next Wait
}

type value struct {
	cost    int64
	life    time.Duration // what TTLFunc says of it
	expires time.Time
	used    time.Time
	left    bool
}

const (
	cacheKeys = 48
	timeStep  = 250 * time.Millisecond
)

// keyOf gives pairs of keys one hash: Go hashes an interface by its value alone.
func keyOf(n int) any {
	if n%2 == 0 {
		return int64(n / 2)
	}
	return uint64(n / 2)
}

func (m *cacheModel) expired(v *value) bool {
	return !v.expires.IsZero() && !time.Now().Before(v.expires) || m.config.IdleTTL > 0 && time.Since(v.used) >= m.config.IdleTTL
}

func (m *cacheModel) onEvict(key any, v *value, why cachefilter.Cause) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v.left || why == cachefilter.Expired && !m.expired(v) {
		m.t.Errorf("key %v left twice or early, as %v", key, why)
	}
	v.left = true
}

// note makes v the one value that key may have, if it was stored.
func (m *cacheModel) note(key any, v *value, stored bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.latest[key]; old != nil {
		m.superseded = append(m.superseded, old)
	}
	if delete(m.latest, key); stored {
		m.latest[key] = v
	}
}

// read checks what a call found, which counts as a use.
func (m *cacheModel) read(key any, got *value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch want := m.latest[key]; {
	case got != nil && (got != want || m.expired(got)):
		m.t.Fatalf("key %v has a wrong or expired value", key)
	case got != nil:
		got.used = time.Now()
	case want != nil:
		m.superseded = append(m.superseded, want)
	}
}

// newValue has the lifetime that the config gives it.
func (m *cacheModel) newValue(s *script) *value {
	v := &value{cost: int64(1 + s.pick(5)), life: time.Hour, used: time.Now()}
	if m.config.TTLFunc != nil {
		v.life = time.Duration(s.pick(16)) * timeStep
		v.expires = time.Now().Add(v.life)
	}
	return v
}

func (m *cacheModel) storable(v *value) bool { return v.life > 0 && v.cost <= m.cache.MaxCost() }

func (m *cacheModel) set(s *script, key any) {
	v, stored := m.newValue(s), false
	if s.pick(2) == 0 {
		stored = m.cache.Set(key, v, 0)
	} else {
		ttl := time.Duration(s.pick(4)) * time.Second
		if v.life, v.expires = time.Hour, (time.Time{}); ttl > 0 {
			v.expires = time.Now().Add(ttl)
		}
		stored = m.cache.SetWithTTL(key, v, v.cost, ttl)
	}
	if stored != m.storable(v) {
		m.t.Fatalf("Set of %+v = %v, with MaxCost %d", v, stored, m.cache.MaxCost())
	}
	m.note(key, v, stored)
}

func (m *cacheModel) compute(s *script, key any) {
	v, op, overtaken := m.newValue(s), cachefilter.Op(s.pick(3)), s.pick(8) == 0
	var want *value
	got, cached := m.cache.Compute(key, func(old *value, found bool) (*value, cachefilter.Op) {
		if m.read(key, old); found && m.config.TTLFunc == nil {
			v.expires = old.expires
		}
		if op == cachefilter.Keep {
			want = old
		} else if op == cachefilter.Store && m.storable(v) {
			want = v
		}
		if overtaken {
			var other sync.WaitGroup
			other.Go(func() { m.cache.Del(key) })
			other.Wait()
		}
		return v, op
	})
	if got != want || cached != (want != nil) {
		m.t.Fatalf("Compute(%v) with Op %d = %+v, %v; want %+v", key, op, got, cached, want)
	}
	if op != cachefilter.Keep {
		m.note(key, v, cached)
	}
	if overtaken {
		m.note(key, nil, false)
	}
}

func (m *cacheModel) panicInCompute(key any) {
	defer func() {
		if recover() == nil {
			m.t.Fatal("Compute swallowed a panic")
		}
	}()
	m.cache.Compute(key, func(old *value, _ bool) (*value, cachefilter.Op) { m.read(key, old); panic("in Compute") })
}

// loadedValue is the context key of what Load is to return.
type loadedValue struct{}

func loadFromContext(ctx context.Context) (*value, error) {
	return ctx.Value(loadedValue{}).(*value), nil
}

func (m *cacheModel) load(s *script, key any) {
	v := m.newValue(s)
	ctx, get := context.WithValue(context.Background(), loadedValue{}, v), m.cache.GetOrLoad
	if s.pick(2) == 0 {
		get = func(ctx context.Context, key any) (*value, error) {
			return m.cache.GetOrLoadFunc(ctx, key, loadFromContext)
		}
	}
	switch got, err := get(ctx, key); {
	case err != nil:
		m.t.Fatalf("load of %v: %v", key, err)
	case got == v:
		m.read(key, nil)
		m.note(key, v, m.storable(v))
	default:
		m.read(key, got)
	}
}

func (m *cacheModel) forget(keys func(n int) bool) map[any]bool {
	doomed := map[any]bool{}
	for n := range cacheKeys {
		if keys(n) {
			doomed[keyOf(n)] = true
			m.note(keyOf(n), nil, false)
		}
	}
	return doomed
}

func (m *cacheModel) step(s *script) {
	c, n := m.cache, s.pick(cacheKeys)
	switch key, op := keyOf(n), s.pick(64); {
	case op < 20:
		m.set(s, key)
	case op < 31:
		m.compute(s, key)
	case op < 32:
		m.panicInCompute(key)
	case op < 44:
		m.load(s, key)
	case op < 50:
		got, _ := c.Get(key)
		m.read(key, got)
	case op < 54:
		m.note(key, nil, false)
		[...]func(any){c.Del, func(key any) { c.Changed(key) }}[op%2](key)
	case op < 55:
		doomed := m.forget(func(other int) bool { return other%5 == n%5 })
		c.DeleteFunc(func(key any) bool { return doomed[key] })
	case op < 56:
		m.forget(func(int) bool { return true })
		c.Clear()
	case op < 58:
		c.UpdateMaxCost(int64(s.pick(64)))
	default:
		time.Sleep(time.Duration(s.pick(8)) * timeStep)
	}
	if s.pick(2) == 0 {
		m.check()
	}
}

func (m *cacheModel) check() {
	m.cache.Wait()
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, v := range m.superseded {
		if !v.left {
			m.t.Fatalf("%+v is gone, and OnEvict missed it", v)
		}
	}
	m.superseded = nil
	maps.DeleteFunc(m.latest, func(_ any, v *value) bool { return v.left })

	cost := int64(0)
	for key, v := range m.latest {
		if _, cached := m.cache.GetTTL(key); !cached || m.expired(v) || !m.cache.MayContain(key) {
			m.t.Fatalf("key %v: cached is %v, and its value is %+v", key, cached, v)
		}
		cost += v.cost
	}
	if !maps.Equal(maps.Collect(m.cache.All()), m.latest) || !maps.Equal(maps.Collect(m.cache.Hottest()), m.latest) {
		m.t.Fatal("All or Hottest yields other entries than are cached")
	}
	if s, n := m.cache.Stats(), len(m.latest); s.Entries != n || s.Filter.Len != n || s.Cost != cost || cost > s.MaxCost {
		m.t.Fatalf("want %d entries of cost %d: %+v", n, cost, s)
	}
}

func newCacheModel(t *testing.T, s *script) *cacheModel {
	m := &cacheModel{t: t, latest: map[any]*value{}}
	m.config = cachefilter.Config[any, *value]{
		MaxCost:     int64(1 + s.pick(64)),
		IdleTTL:     time.Duration(s.pick(2)) * 2 * time.Second,
		Cost:        func(_ any, v *value) int64 { return v.cost },
		Load:        func(ctx context.Context, _ any) (*value, error) { return loadFromContext(ctx) },
		LoadContext: func(caller context.Context) context.Context { return caller },
		OnEvict:     m.onEvict,
	}
	if s.pick(2) == 1 {
		m.config.TTLFunc = func(_ any, v *value) time.Duration { return v.life }
	}
	var err error
	if m.cache, err = cachefilter.New(m.config); err != nil {
		t.Fatal(err)
	}
	return m
}

func FuzzCache(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			s := script(data)
			m := newCacheModel(t, &s)
			defer m.cache.Close()
			for s.more() {
				m.step(&s)
			}
			m.forget(func(int) bool { return true })
			m.cache.Close()
			m.check()
		})
	})
}
