package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

var errUnknownKey = errors.New("unknown API key")

// A service reads through its caches, and tells them of what it writes, so that
// this replica's next read sees the change. Their sources tell the other replicas.
type service struct {
	store  store
	fleet  *fleet
	logger *slog.Logger

	users   *cachefilter.Cache[int64, profile]
	members *cachefilter.Cache[memberKey, string]
	teams   *cachefilter.Cache[string, []member]
	keys    *cachefilter.Cache[keyHash, int64]
	closers []func()
}

func newService(db store, peers *fleet, logger *slog.Logger) (*service, error) {
	from, err := db.sources()
	if err != nil {
		return nil, err
	}
	s := &service{store: db, fleet: peers, logger: logger}
	var errs [4]error
	s.users, errs[0] = newCache(s, "users", db.profile, from.users)
	s.members, errs[1] = newCache(s, "members", db.role, from.members)
	s.teams, errs[2] = newCache(s, "teams", db.team, from.teams)
	s.keys, errs[3] = newCache(s, "keys", db.keyOwner, from.keys)
	if err := errors.Join(errs[:]...); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func newCache[K comparable, V any](s *service, name string, load func(context.Context, K) (V, error), ofStore guard.Source[K]) (*cachefilter.Cache[K, V], error) {
	source, err := sourceFor(s.fleet, name, ofStore)
	if err != nil {
		return nil, err
	}
	c, err := cachefilter.New(cachefilter.Config[K, V]{
		MaxCost:     100_000,
		Load:        load,
		Source:      source,
		TTL:         5 * time.Minute, // for a write that was never broadcast, because its replica died
		NegativeTTL: time.Minute,     // for the missing keys that the source cannot rule out
		MaxLoads:    32,
		Metrics:     true,
		Logger:      s.logger.With("cache", name),
	})
	if err == nil {
		s.closers = append(s.closers, c.Close)
	}
	return c, err
}

func (s *service) close() {
	for _, closeCache := range s.closers {
		closeCache()
	}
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
		gone, err := s.store.deleteUser(ctx, id)
		s.keys.Changed(gone.keys...)
		s.members.Changed(gone.memberships...)
		for _, key := range gone.memberships {
			s.teams.Changed(key.Team)
		}
		return err
	})
}

func (s *service) putMember(ctx context.Context, key memberKey, role string) error {
	return s.writeMember(ctx, key, func(ctx context.Context) error { return s.store.putMember(ctx, key, role) })
}

func (s *service) deleteMember(ctx context.Context, key memberKey) error {
	return s.writeMember(ctx, key, func(ctx context.Context) error { return s.store.deleteMember(ctx, key) })
}

// writeMember changes a row that three caches read.
func (s *service) writeMember(ctx context.Context, key memberKey, write func(context.Context) error) error {
	defer s.users.Changed(key.User)
	defer s.teams.Changed(key.Team)
	return s.members.Write(ctx, key, write)
}

func (s *service) createKey(ctx context.Context, owner int64) (apiKey string, err error) {
	apiKey = rand.Text()
	hash := hashOf(apiKey)
	return apiKey, s.keys.Write(ctx, hash, func(ctx context.Context) error { return s.store.createKey(ctx, hash, owner) })
}

func (s *service) deleteKey(ctx context.Context, hash keyHash) error {
	return s.keys.Write(ctx, hash, func(ctx context.Context) error { return s.store.deleteKey(ctx, hash) })
}

// authenticate returns a key's owner, and notes that the key was used. No cached
// value holds that time, so the caches are not told.
func (s *service) authenticate(ctx context.Context, hash keyHash) (profile, error) {
	owner, err := s.keys.GetOrLoad(ctx, hash)
	if errors.Is(err, cachefilter.ErrNotFound) {
		err = errUnknownKey
	}
	if err != nil {
		return profile{}, err
	}
	if err := s.store.touchKey(ctx, hash); err != nil {
		s.logger.Warn("the use of a key was not recorded", "error", err)
	}
	return s.users.GetOrLoad(ctx, owner)
}
