package main

import (
	"context"
	"iter"
	"strconv"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

type store interface {
	get(ctx context.Context, id int64) (user, error) // cachefilter.ErrNotFound if there is none
	put(ctx context.Context, u user) error
	delete(ctx context.Context, id int64) error
	source() (guard.Source[int64], error)
	close()
}

// A new store starts with this many users.
const sampleUsers = 1000

func openStore(ctx context.Context, dsn string) (store, error) {
	if dsn != "" {
		return openPostgres(ctx, dsn)
	}
	m := memory{xsync.NewMapOf[int64, user]()}
	for id := int64(1); id <= sampleUsers; id++ {
		m.users.Store(id, user{id, "user " + strconv.FormatInt(id, 10)})
	}
	return m, nil
}

// memory is a store that only this process changes.
type memory struct{ users *xsync.MapOf[int64, user] }

func (m memory) get(_ context.Context, id int64) (user, error) {
	if u, ok := m.users.Load(id); ok {
		return u, nil
	}
	return user{}, cachefilter.ErrNotFound
}

func (m memory) put(_ context.Context, u user) error {
	m.users.Store(u.ID, u)
	return nil
}

func (m memory) delete(_ context.Context, id int64) error {
	m.users.Delete(id)
	return nil
}

func (m memory) source() (guard.Source[int64], error) {
	return guard.SoleWriter(func(context.Context) iter.Seq2[int64, error] {
		return func(yield func(int64, error) bool) {
			m.users.Range(func(id int64, _ user) bool { return yield(id, nil) })
		}
	}), nil
}

func (memory) close() {}
