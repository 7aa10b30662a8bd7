package main

import (
	"context"
	"crypto/sha256"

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

// A member is an entry in a team's list.
type member struct {
	User int64  `json:"user"`
	Role string `json:"role"`
}

// A keyHash stands for an API key, which neither the store nor a cache holds.
type keyHash [sha256.Size]byte

func hashOf(apiKey string) keyHash { return sha256.Sum256([]byte(apiKey)) }

// belongings are the rows that are deleted with a user.
type belongings struct {
	memberships []memberKey
	keys        []keyHash
}

// sources tell each cache which keys exist, and which have changed.
type sources struct {
	users   guard.Source[int64]
	members guard.Source[memberKey]
	teams   guard.Source[string]
	keys    guard.Source[keyHash]
}

// A store has users, their roles in teams, and their API keys. A method that needs
// a row and finds none returns cachefilter.ErrNotFound.
type store interface {
	profile(ctx context.Context, id int64) (profile, error)
	role(ctx context.Context, key memberKey) (string, error)
	team(ctx context.Context, name string) ([]member, error) // empty if nobody is in it
	keyOwner(ctx context.Context, hash keyHash) (id int64, err error)

	createUser(ctx context.Context, name string) (id int64, err error)
	putUser(ctx context.Context, u user) error
	deleteUser(ctx context.Context, id int64) (belongings, error)
	putMember(ctx context.Context, key memberKey, role string) error
	deleteMember(ctx context.Context, key memberKey) error
	createKey(ctx context.Context, hash keyHash, owner int64) error
	touchKey(ctx context.Context, hash keyHash) error
	deleteKey(ctx context.Context, hash keyHash) error

	sources() (sources, error)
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
