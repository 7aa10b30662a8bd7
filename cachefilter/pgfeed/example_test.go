package pgfeed_test

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
)

func ExampleNew() {
	conn, err := pgfeed.Connect(pgfeed.Database{DSN: "postgres://app@localhost/app", Publication: "cache_keys"})
	if err != nil {
		panic(err)
	}
	defer conn.Close()

	source, err := pgfeed.New(pgfeed.Config[int64]{Conn: conn, Table: "users", KeyColumn: "id"})
	if err != nil {
		panic(err)
	}
	cache, err := cachefilter.New(cachefilter.Config[int64, string]{
		MaxCost: 100_000,
		Source:  source,
		Load: func(context.Context, int64) (string, error) {
			return "", cachefilter.ErrNotFound // query the primary here
		},
	})
	if err != nil {
		panic(err)
	}
	defer cache.Close()
}

// A cache with a composite key, whose value is joined from two tables.
func ExampleConnect() {
	pool, err := pgxpool.New(context.Background(), "postgres://app@localhost/app")
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	conn, err := pgfeed.Connect(pgfeed.Database{Pool: pool, Publication: "cache_keys"})
	if err != nil {
		panic(err)
	}
	defer conn.Close()

	type orderKey struct{ Shop, Number int64 }
	source, err := pgfeed.New(pgfeed.Config[orderKey]{
		Conn: conn, Table: "orders", KeyColumns: []string{"shop", "number"},
		Also: []pgfeed.Dependent{{Table: "items", KeyColumns: []string{"shop", "number"}}},
	})
	if err != nil {
		panic(err)
	}
	totals, err := cachefilter.New(cachefilter.Config[orderKey, int64]{
		MaxCost: 100_000,
		Source:  source,
		Load: func(ctx context.Context, key orderKey) (cents int64, err error) {
			err = pool.QueryRow(ctx, `SELECT coalesce(sum(cents), 0) FROM orders LEFT JOIN items USING (shop, number)
				WHERE shop = $1 AND number = $2 GROUP BY shop, number`, key.Shop, key.Number).Scan(&cents)
			if errors.Is(err, pgx.ErrNoRows) {
				err = cachefilter.ErrNotFound
			}
			return cents, err
		},
	})
	if err != nil {
		panic(err)
	}
	defer totals.Close()
}
