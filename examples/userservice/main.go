// Userservice is a small HTTP service that caches two tables, and keeps lookups
// of missing rows away from its store.
//
//	go run ./examples/userservice
//	curl localhost:8080/users/999999                             # answered without the store
//	curl -d '{"name":"Ada"}' localhost:8080/users                # created, and read at once
//	curl -X PUT -d '{"role":"lead"}' localhost:8080/teams/go/1001
//	curl localhost:8080/teams/go/1001                            # a composite key
//	curl localhost:8080/users/1001                               # joined from both tables
//	curl -X DELETE localhost:8080/users/1001
//	curl localhost:8080/metrics
//
// By default it has a store of 1,000 users in memory. With -dsn, any number of
// replicas share the PostgreSQL schema "userservice", which the first one
// creates, and each takes one replication slot. The server needs
// wal_level = logical, and the role needs REPLICATION.
//
// service.go has the caches, and postgres.go their feed.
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

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	dsn := flag.String("dsn", "", "PostgreSQL connection string (default: a store in memory)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *addr)
	if err == nil {
		err = serve(ctx, listener, *dsn, slog.Default())
	}
	stop()
	if err != nil {
		slog.Error("userservice stopped", "error", err)
		os.Exit(1)
	}
}

// serve runs the service until ctx ends.
func serve(ctx context.Context, listener net.Listener, dsn string, logger *slog.Logger) error {
	db, err := openStore(ctx, dsn)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer db.close()
	s, err := newService(db, logger)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer s.close()

	const patience = 10 * time.Second
	server := &http.Server{Handler: s.routes(), ReadTimeout: patience}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	logger.Info("listening", "url", "http://"+listener.Addr().String())

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		return server.Shutdown(ctx)
	}
}
