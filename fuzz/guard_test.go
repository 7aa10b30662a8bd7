package fuzz

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
)

const (
	guardKeys = 8
	maxLag    = time.Second
)

// A version is a state of a row. Its value is 0 if there is no row.
type version struct {
	value     int
	committed time.Time
}

// A guardModel keeps, for each key, the versions that a reader may still see.
type guardModel struct {
	t       *testing.T
	store   guardtest.Store[int, int]
	cache   *cachefilter.Cache[int, int]
	visible [guardKeys][]version
	changes int
	exact   bool // "not found" is never late
}

func (m *guardModel) change(key int, exists bool) {
	v := version{committed: time.Now()}
	if m.changes++; exists {
		v.value = m.changes
		m.store.Put(key, v.value)
	} else {
		m.store.Delete(key)
	}
	m.visible[key] = append(m.visible[key], v)
}

// catchUp forgets the versions of key that were replaced by the given time.
func (m *guardModel) catchUp(key int, to time.Time) {
	for len(m.visible[key]) > 1 && !m.visible[key][1].committed.After(to) {
		m.visible[key] = m.visible[key][1:]
	}
}

// read asks as one of two callers, so that one of them may wait for a barrier.
func (m *guardModel) read(key int) {
	var other sync.WaitGroup
	defer other.Wait()
	other.Go(func() { _, _ = m.cache.GetOrLoad(context.Background(), -1) })
	if key%2 == 0 {
		synctest.Wait()
	}
	m.catchUp(key, time.Now().Add(-maxLag))
	got, err := m.cache.GetOrLoad(context.Background(), key)
	visible := m.visible[key]
	if got == 0 && m.exact {
		visible = visible[len(visible)-1:]
	}
	for _, v := range visible {
		if got == v.value && (got != 0 || errors.Is(err, cachefilter.ErrNotFound)) {
			return
		}
	}
	m.t.Fatalf("key %d is %d, %v; want one of %v; %+v", key, got, err, visible, m.cache.Stats().Guard)
}

func (m *guardModel) step(s *script, sole bool) {
	ctx, key := context.Background(), s.pick(guardKeys)
	switch op := s.pick(16); {
	case op < 3 && !sole:
		m.change(key, s.pick(2) == 0)
	case op < 4:
		m.change(key, s.pick(2) == 0)
		m.cache.Changed(key)
		m.catchUp(key, time.Now())
	case op < 5 || op == 10:
		_ = m.cache.Write(ctx, key, func(context.Context) error {
			m.change(key, s.pick(2) == 0)
			time.Sleep(time.Duration(s.pick(3)) * maxLag / 2)
			return [...]error{nil, errors.New("lost reply")}[s.pick(2)]
		})
		m.catchUp(key, time.Now())
	case op < 7:
		time.Sleep(time.Duration(s.pick(12)) * maxLag / 8)
	case op == 7:
		m.store.Silence(s.pick(2) == 0)
	case op == 8 && s.pick(2) == 0:
		m.store.Break()
	case op == 9:
		ctx, cancel := context.WithTimeout(ctx, maxLag/2)
		defer cancel()
		if called := time.Now(); m.cache.Sync(ctx) == nil {
			for key := range guardKeys {
				m.catchUp(key, called)
			}
		}
	}
	m.read(key)
}

func FuzzGuard(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			s, m := script(data), &guardModel{t: t}
			for key := range guardKeys {
				m.change(key, key%2 == 0)
			}
			sole, source := s.pick(4) == 0, guard.Source[int](&m.store)
			if sole {
				source = guard.SoleWriter(m.store.Keys)
			}
			m.exact = s.pick(2) == 0
			var err error
			m.cache, err = cachefilter.New(cachefilter.Config[int, int]{
				MaxCost: 100, Source: source, MaxLag: maxLag, EventualAbsent: !m.exact, Logger: slog.New(slog.DiscardHandler),
				NegativeTTL: time.Duration(s.pick(2)) * time.Hour, Audit: float64(s.pick(4) / 3),
				Load: func(_ context.Context, key int) (int, error) {
					if key < 0 {
						time.Sleep(time.Millisecond)
					}
					if value, ok := m.store.Get(key); ok {
						return value, nil
					}
					return 0, cachefilter.ErrNotFound
				},
			})
			if err != nil {
				t.Fatal(err)
			}
			defer m.cache.Close()
			for s.more() {
				m.step(&s, sole)
			}
			if stats := m.cache.Stats().Guard; stats.Wrong > 0 {
				t.Fatalf("an audit convicted the guard: %+v", stats)
			}
		})
	})
}
