package redisfeed_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/cachefilter/redisfeed"
)

// These stand for your own queries.
var (
	loadName   func(ctx context.Context, id int64) (string, error)
	updateName func(ctx context.Context, id int64, name string) error
)

// Each process of a service runs this. A write through one cache drops the key from all.
func ExampleBroadcast() {
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	source, err := redisfeed.Broadcast[int64](redisfeed.Config{Client: client, Name: "users"})
	if err != nil {
		log.Fatal(err)
	}
	names, err := cachefilter.New(cachefilter.Config[int64, string]{MaxCost: 100_000, TTL: 5 * time.Minute, Load: loadName, Source: source})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()

	if err := names.Write(context.Background(), 7, func(ctx context.Context) error { return updateName(ctx, 7, "new") }); err != nil {
		log.Print(err)
	}
}

// Two processes run this, and only they need replication rights.
func ExampleRelay() {
	source, err := pgfeed.New(pgfeed.Config[int64]{DSN: os.Getenv("DATABASE_URL"), Publication: "cache_keys", Table: "users", KeyColumn: "id"})
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	log.Fatal(redisfeed.Relay(context.Background(), redisfeed.Config{Client: client, Name: "users"}, source))
}

// Any number of processes run this beside the relays.
func ExampleFollow() {
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	source, err := redisfeed.Follow[int64](redisfeed.Config{Client: client, Name: "users"})
	if err != nil {
		log.Fatal(err)
	}
	names, err := cachefilter.New(cachefilter.Config[int64, string]{MaxCost: 100_000, Load: loadName, Source: source})
	if err != nil {
		log.Fatal(err)
	}
	defer names.Close()

	name, err := names.GetOrLoad(context.Background(), 7)
	log.Print(name, err)
}
