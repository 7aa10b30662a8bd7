package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/redisfeed"
)

// A mode is how a replica hears of the others' writes.
type mode string

const (
	direct    mode = "direct"    // from the store, with a replication slot of its own
	relay     mode = "relay"     // as a follower, and it also passes the store's changes on
	follow    mode = "follow"    // from the relays
	broadcast mode = "broadcast" // from the others, which report their own writes
)

// A fleet is a replica's link to the others.
type fleet struct {
	mode   mode
	client *redis.Client // nil in mode direct
	logger *slog.Logger
	relays []func(context.Context) error // to run, in mode relay
}

func newFleet(o options, logger *slog.Logger) (*fleet, error) {
	f := &fleet{mode: o.mode, logger: logger}
	switch {
	case o.mode == direct && o.redis == "":
		return f, nil
	case o.mode != relay && o.mode != follow && o.mode != broadcast:
		return nil, errors.New("want -mode direct without -redis, or -mode relay, follow or broadcast with it")
	case o.dsn == "":
		return nil, errors.New("-mode " + string(o.mode) + " needs -dsn, since replicas cannot share a store in memory")
	}
	config, err := redis.ParseURL(o.redis)
	if err != nil {
		return nil, errors.New("-redis must be a URL such as redis://localhost:6379") // err may quote the password
	}
	f.client = redis.NewClient(config)
	return f, nil
}

// sourceFor returns the source of one cache. The store's own does not connect
// until it is read, so a follower takes no replication slot.
func sourceFor[K comparable](f *fleet, name string, ofStore guard.Source[K]) (guard.Source[K], error) {
	config := redisfeed.Config{Client: f.client, Name: "userservice-" + name, Logger: f.logger}
	switch f.mode {
	case relay:
		f.relays = append(f.relays, func(ctx context.Context) error { return redisfeed.Relay(ctx, config, ofStore) })
		return redisfeed.Follow[K](config)
	case follow:
		return redisfeed.Follow[K](config)
	case broadcast:
		return redisfeed.Broadcast[K](config)
	}
	return ofStore, nil
}

// startRelays runs them until stop is called. One that cannot run says why on failed.
func (f *fleet) startRelays() (failed <-chan error, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, len(f.relays))
	var running sync.WaitGroup
	for _, run := range f.relays {
		running.Go(func() { ended <- run(ctx) })
	}
	return ended, func() { cancel(); running.Wait() }
}

func (f *fleet) close() {
	if f.client != nil {
		_ = f.client.Close() // the caches have sent their last reports
	}
}
