package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A service reads through its caches, and tells them of what it writes, so that
// this replica's next read sees the change. The feed tells the other replicas.
type service struct {
	store   store
	users   *cachefilter.Cache[int64, profile]
	members *cachefilter.Cache[memberKey, string]
	logger  *slog.Logger
}

func newService(db store, logger *slog.Logger) (*service, error) {
	users, members, err := db.sources()
	if err != nil {
		return nil, err
	}
	s := &service{store: db, logger: logger}
	if s.users, err = newCache(db.profile, users, logger); err != nil {
		return nil, err
	}
	if s.members, err = newCache(db.role, members, logger); err != nil {
		s.users.Close()
		return nil, err
	}
	return s, nil
}

func newCache[K comparable, V any](load func(context.Context, K) (V, error), source guard.Source[K], logger *slog.Logger) (*cachefilter.Cache[K, V], error) {
	return cachefilter.New(cachefilter.Config[K, V]{
		MaxCost:     100_000,
		Load:        load,
		Source:      source,
		NegativeTTL: time.Minute, // for the few missing keys that the guard lets through
		MaxLoads:    32,
		Metrics:     true,
		Logger:      logger,
	})
}

func (s *service) close() {
	s.members.Close()
	s.users.Close()
}

// createUser uses Changed, since the key is known only after the commit. With a
// feed, any replica would find the row even without it.
func (s *service) createUser(ctx context.Context, name string) (profile, error) {
	id, err := s.store.createUser(ctx, name)
	if err != nil {
		return profile{}, err
	}
	s.users.Changed(id)
	return s.users.GetOrLoad(ctx, id)
}

func (s *service) putUser(ctx context.Context, u user) error {
	return s.users.Write(ctx, u.ID, func(ctx context.Context) error { return s.store.putUser(ctx, u) })
}

func (s *service) deleteUser(ctx context.Context, id int64) error {
	return s.users.Write(ctx, id, func(ctx context.Context) error {
		left, err := s.store.deleteUser(ctx, id)
		s.members.Changed(left...)
		return err
	})
}

func (s *service) putMember(ctx context.Context, key memberKey, role string) error {
	defer s.users.Changed(key.User) // a profile lists the teams
	return s.members.Write(ctx, key, func(ctx context.Context) error { return s.store.putMember(ctx, key, role) })
}

func (s *service) deleteMember(ctx context.Context, key memberKey) error {
	defer s.users.Changed(key.User)
	return s.members.Write(ctx, key, func(ctx context.Context) error { return s.store.deleteMember(ctx, key) })
}
