package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/prom"
)

const maxBody = 4 << 10

type user struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

type service struct {
	store  store
	cache  *cachefilter.Cache[int64, user]
	logger *slog.Logger
}

func newService(users store, logger *slog.Logger) (*service, error) {
	source, err := users.source()
	if err != nil {
		return nil, err
	}
	cache, err := cachefilter.New(cachefilter.Config[int64, user]{
		MaxCost:     100_000,
		Load:        users.get,
		Source:      source,
		NegativeTTL: time.Minute, // for the few missing ids that the guard lets through
		MaxLoads:    32,
		Metrics:     true,
		Logger:      logger,
	})
	return &service{users, cache, logger}, err
}

func (s *service) routes() http.Handler {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(prom.NewCollector(map[string]prom.Cache{"users": s.cache}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /users/{id}", s.withID(s.get))
	mux.Handle("PUT /users/{id}", s.withID(s.put))
	mux.Handle("DELETE /users/{id}", s.withID(s.delete))
	return mux
}

// withID parses the path's id for a handler, and answers for its error.
func (s *service) withID(handle func(http.ResponseWriter, *http.Request, int64) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			http.Error(w, "the id must be an integer", http.StatusBadRequest)
			return
		}
		switch err := handle(w, r, id); {
		case errors.Is(err, cachefilter.ErrNotFound):
			http.Error(w, "no such user", http.StatusNotFound)
		case err != nil:
			s.logger.Error("request failed", "method", r.Method, "id", id, "error", err)
			http.Error(w, "the store is unavailable", http.StatusServiceUnavailable)
		}
	}
}

func (s *service) get(w http.ResponseWriter, r *http.Request, id int64) error {
	u, err := s.cache.GetOrLoad(r.Context(), id)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(u)
}

func (s *service) put(w http.ResponseWriter, r *http.Request, id int64) error {
	var u user
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&u)
	if err != nil || u.Name == "" || strings.ContainsRune(u.Name, 0) {
		http.Error(w, `want a body like {"name":"Ada"}, of at most 4 KiB`, http.StatusBadRequest)
		return nil
	}
	u.ID = id
	return s.write(w, r, id, func(ctx context.Context) error { return s.store.put(ctx, u) })
}

func (s *service) delete(w http.ResponseWriter, r *http.Request, id int64) error {
	return s.write(w, r, id, func(ctx context.Context) error { return s.store.delete(ctx, id) })
}

// write goes through the cache, so this replica's next read sees the change.
func (s *service) write(w http.ResponseWriter, r *http.Request, id int64, change func(context.Context) error) error {
	err := s.cache.Write(r.Context(), id, change)
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
