// Userservice is a small HTTP service that caches users, teams and API keys, and
// keeps lookups of missing rows away from its store.
//
//	go run ./examples/userservice
//	curl localhost:8080/users/999999                             # answered without the store
//	curl -d '{"name":"Ada"}' localhost:8080/users                # created, and read at once
//	curl -X PUT -d '{"role":"lead"}' localhost:8080/teams/go/1001
//	curl localhost:8080/teams/go/1001                            # a composite key
//	curl localhost:8080/teams/go                                 # a list, which may be empty
//	curl localhost:8080/users/1001                               # joined from two tables
//	curl -X POST localhost:8080/users/1001/keys                  # shows an API key, and stores its hash
//	curl -H "Authorization: Bearer $KEY" localhost:8080/me       # touches the key's row, which stays cached
//	curl -H "Authorization: Bearer $KEY" -X DELETE localhost:8080/me/key
//	curl -X DELETE localhost:8080/users/1001
//	curl localhost:8080/metrics
//
// By default it has a store of 1,000 users in memory. With -dsn, any number of
// replicas share the PostgreSQL schema "userservice", which the first one
// creates. They hear of each other's writes in one of these ways:
//
//	-mode direct                 Each takes a replication slot. This is the default.
//	-mode relay -redis URL       Two take a slot, and pass the changes on through Redis
//	-mode follow -redis URL      to themselves and to any number of these.
//	-mode broadcast -redis URL   None takes a slot. Each reports its own writes through Redis.
//
// For a slot, the server needs wal_level = logical, and the role needs REPLICATION.
//
// service.go has the caches, postgres.go their feeds, and fleet.go the modes.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	dsn, redis string
	mode       mode
}

func main() {
	var o options
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	flag.StringVar(&o.dsn, "dsn", "", "PostgreSQL connection string (default: a store in memory)")
	flag.StringVar(&o.redis, "redis", "", "URL of Redis or Valkey, for every mode but direct")
	flag.StringVar((*string)(&o.mode), "mode", string(direct), "direct, relay, follow or broadcast")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *addr)
	if err == nil {
		err = serve(ctx, listener, o, slog.Default())
	}
	stop()
	if err != nil {
		slog.Error("userservice stopped", "error", err)
		os.Exit(1)
	}
}

// serve runs the service until ctx ends. It does not wait for its caches to be
// Ready: until they are, they load every key.
func serve(ctx context.Context, listener net.Listener, o options, logger *slog.Logger) error {
	defer listener.Close() //nolint:errcheck // the server may have closed it
	peers, err := newFleet(o, logger)
	if err != nil {
		return err
	}
	defer peers.close()
	db, err := openStore(ctx, o.dsn)
	if err != nil {
		return err
	}
	defer db.close()
	s, err := newService(db, peers, logger)
	if err != nil {
		return err
	}
	defer s.close()
	relayFailed, stopRelays := peers.startRelays()
	defer stopRelays()

	const patience = 10 * time.Second
	server := &http.Server{Handler: s.routes(), ReadTimeout: patience}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	logger.Info("listening", "url", "http://"+listener.Addr().String())

	select {
	case err = <-served:
	case err = <-relayFailed:
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx))
}
