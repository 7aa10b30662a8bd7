package main

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// memory is a store that only this process changes.
type memory struct {
	mu     sync.Mutex
	names  map[int64]string
	roles  map[int64]map[string]string // by user and team
	lastID int64
}

func newMemory() *memory {
	m := &memory{names: make(map[int64]string), roles: make(map[int64]map[string]string)}
	for id := int64(1); id <= sampleUsers; id++ {
		m.names[id] = fmt.Sprint("user ", id)
	}
	return m
}

func (m *memory) profile(_ context.Context, id int64) (profile, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name, ok := m.names[id]
	if !ok {
		return profile{}, cachefilter.ErrNotFound
	}
	return profile{user{id, name}, append([]string{}, slices.Sorted(maps.Keys(m.roles[id]))...)}, nil
}

func (m *memory) role(_ context.Context, key memberKey) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	role, ok := m.roles[key.User][key.Team]
	if !ok {
		return "", cachefilter.ErrNotFound
	}
	return role, nil
}

func (m *memory) createUser(_ context.Context, name string) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.lastID++; m.names[m.lastID] != ""; m.lastID++ {
	}
	m.names[m.lastID] = name
	return m.lastID, nil
}

func (m *memory) putUser(_ context.Context, u user) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.names[u.ID] = u.Name
	return nil
}

func (m *memory) deleteUser(_ context.Context, id int64) (left []memberKey, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	left = m.membershipsOf(id)
	delete(m.names, id)
	delete(m.roles, id)
	return left, nil
}

func (m *memory) membershipsOf(id int64) (keys []memberKey) {
	for team := range m.roles[id] {
		keys = append(keys, memberKey{team, id})
	}
	return keys
}

func (m *memory) putMember(_ context.Context, key memberKey, role string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.names[key.User]; !ok {
		return cachefilter.ErrNotFound
	}
	if m.roles[key.User] == nil {
		m.roles[key.User] = make(map[string]string)
	}
	m.roles[key.User][key.Team] = role
	return nil
}

func (m *memory) deleteMember(_ context.Context, key memberKey) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.roles[key.User], key.Team)
	return nil
}

func (m *memory) sources() (guard.Source[int64], guard.Source[memberKey], error) {
	users := soleWriter(m, func(id int64) []int64 { return []int64{id} })
	return users, soleWriter(m, m.membershipsOf), nil
}

// soleWriter returns a source of the keys that each user has.
func soleWriter[K comparable](m *memory, keysOf func(id int64) []K) guard.Source[K] {
	return guard.SoleWriter(func(context.Context) iter.Seq2[K, error] {
		return func(yield func(K, error) bool) {
			m.mu.Lock()
			defer m.mu.Unlock()
			for id := range m.names {
				for _, key := range keysOf(id) {
					if !yield(key, nil) {
						return
					}
				}
			}
		}
	})
}

func (*memory) close() {}
