package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
)

// The lock lets replicas start at the same moment.
const schema = `
	DO $$ BEGIN
		PERFORM pg_advisory_xact_lock(hashtext('example_users'));
		IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'example_users_keys') THEN
			CREATE TABLE example_users (id bigint PRIMARY KEY, name text NOT NULL);
			INSERT INTO example_users SELECT n, 'user ' || n FROM generate_series(1, %d) n;
			CREATE PUBLICATION example_users_keys FOR TABLE example_users;
		END IF;
	END $$`

// postgres is a store that replicas, and anyone else, may change.
type postgres struct {
	pool *pgxpool.Pool
	dsn  string
}

func openPostgres(ctx context.Context, dsn string) (store, error) {
	pool, err := pgxpool.New(ctx, dsn)
	if err != nil {
		return nil, errors.New("-dsn is not a valid connection string") // err may quote the password
	}
	if _, err := pool.Exec(ctx, fmt.Sprintf(schema, sampleUsers)); err != nil {
		pool.Close()
		return nil, fmt.Errorf("preparing table example_users: %w", err)
	}
	return postgres{pool, dsn}, nil
}

func (p postgres) get(ctx context.Context, id int64) (user, error) {
	u := user{ID: id}
	err := p.pool.QueryRow(ctx, "SELECT name FROM example_users WHERE id = $1", id).Scan(&u.Name)
	if errors.Is(err, pgx.ErrNoRows) {
		err = cachefilter.ErrNotFound
	}
	return u, err
}

func (p postgres) put(ctx context.Context, u user) error {
	_, err := p.pool.Exec(ctx, "INSERT INTO example_users VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET name = $2", u.ID, u.Name)
	return err
}

func (p postgres) delete(ctx context.Context, id int64) error {
	_, err := p.pool.Exec(ctx, "DELETE FROM example_users WHERE id = $1", id)
	return err
}

func (p postgres) source() (guard.Source[int64], error) {
	return pgfeed.New(pgfeed.Config[int64]{DSN: p.dsn, Publication: "example_users_keys", Table: "example_users", KeyColumn: "id"})
}

func (p postgres) close() { p.pool.Close() }
