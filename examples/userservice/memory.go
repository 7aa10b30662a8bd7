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
	owners map[keyHash]int64
	lastID int64
}

func newMemory() *memory {
	m := &memory{names: make(map[int64]string), roles: make(map[int64]map[string]string), owners: make(map[keyHash]int64)}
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

func (m *memory) team(_ context.Context, name string) ([]member, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := []member{}
	for _, id := range slices.Sorted(maps.Keys(m.roles)) {
		if role, ok := m.roles[id][name]; ok {
			list = append(list, member{id, role})
		}
	}
	return list, nil
}

func (m *memory) keyOwner(_ context.Context, hash keyHash) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id, ok := m.owners[hash]
	if !ok {
		return 0, cachefilter.ErrNotFound
	}
	return id, nil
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

func (m *memory) deleteUser(_ context.Context, id int64) (gone belongings, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for team := range m.roles[id] {
		gone.memberships = append(gone.memberships, memberKey{team, id})
	}
	for hash, owner := range m.owners {
		if owner == id {
			gone.keys = append(gone.keys, hash)
			delete(m.owners, hash)
		}
	}
	delete(m.names, id)
	delete(m.roles, id)
	return gone, nil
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

func (m *memory) createKey(_ context.Context, hash keyHash, owner int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.names[owner]; !ok {
		return cachefilter.ErrNotFound
	}
	m.owners[hash] = owner
	return nil
}

// touchKey records nothing, since no other program could read it.
func (*memory) touchKey(context.Context, keyHash) error { return nil }

func (m *memory) deleteKey(_ context.Context, hash keyHash) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.owners, hash)
	return nil
}

// sources has none for the teams: every team has a list, and nobody else changes one.
func (m *memory) sources() (sources, error) {
	return sources{users: soleWriter(m, maps.Keys(m.names)), members: soleWriter(m, m.memberships), keys: soleWriter(m, maps.Keys(m.owners))}, nil
}

func (m *memory) memberships(yield func(memberKey) bool) {
	for id, teams := range m.roles {
		for team := range teams {
			if !yield(memberKey{team, id}) {
				return
			}
		}
	}
}

// soleWriter returns a source that reads keys under the store's lock.
func soleWriter[K comparable](m *memory, keys iter.Seq[K]) guard.Source[K] {
	return guard.SoleWriter(func(context.Context) iter.Seq2[K, error] {
		return func(yield func(K, error) bool) {
			m.mu.Lock()
			defer m.mu.Unlock()
			keys(func(key K) bool { return yield(key, nil) })
		}
	})
}

func (*memory) close() {}
