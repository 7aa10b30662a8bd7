// Userservice is a small HTTP service that keeps lookups of missing users away
// from its store.
//
//	go run ./examples/userservice
//	curl localhost:8080/users/1
//	curl localhost:8080/users/999999        # answered without the store
//	curl -X PUT -d '{"name":"Ada"}' localhost:8080/users/999999
//	curl -X DELETE localhost:8080/users/999999
//	curl localhost:8080/metrics
//
// By default it has a store of 1,000 users in memory. With -dsn, any number of
// replicas share a PostgreSQL table, which the first one creates. The server
// needs wal_level = logical, and the role needs REPLICATION.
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
	users, err := openStore(ctx, dsn)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer users.close()
	s, err := newService(users, logger)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer s.cache.Close()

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
