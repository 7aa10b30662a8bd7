package main

import (
	"context"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A user is a row of one table.
type user struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

// A memberKey is a composite key. Its fields are in the order of the columns.
type memberKey struct {
	Team string
	User int64
}

// A profile is joined from two tables: a user, and the teams that they are in.
type profile struct {
	user
	Teams []string `json:"teams"`
}

// A store has users, and their roles in teams. A method that needs a row and
// finds none returns cachefilter.ErrNotFound.
type store interface {
	profile(ctx context.Context, id int64) (profile, error)
	role(ctx context.Context, key memberKey) (string, error)

	createUser(ctx context.Context, name string) (id int64, err error)
	putUser(ctx context.Context, u user) error
	deleteUser(ctx context.Context, id int64) (left []memberKey, err error)
	putMember(ctx context.Context, key memberKey, role string) error
	deleteMember(ctx context.Context, key memberKey) error

	sources() (users guard.Source[int64], members guard.Source[memberKey], err error)
	close()
}

// A new store starts with this many users.
const sampleUsers = 1000

func openStore(ctx context.Context, dsn string) (store, error) {
	if dsn == "" {
		return newMemory(), nil
	}
	return openPostgres(ctx, dsn)
}
