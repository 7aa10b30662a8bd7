package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/prom"
)

const (
	maxBody = 4 << 10
	maxText = 200 // bytes
)

// A request is what a route may take from its path, headers and body.
type request struct {
	memberKey
	apiKey keyHash
	text   string
}

func (s *service) routes() http.Handler {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(prom.NewCollector(map[string]prom.Cache{"users": s.users, "members": s.members, "teams": s.teams, "keys": s.keys}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))

	mux.Handle("GET /users/{id}", reading(s, http.StatusOK, "", func(ctx context.Context, r request) (profile, error) {
		return s.users.GetOrLoad(ctx, r.User)
	}))
	mux.Handle("POST /users", reading(s, http.StatusCreated, "name", func(ctx context.Context, r request) (profile, error) {
		return s.createUser(ctx, r.text)
	}))
	mux.Handle("PUT /users/{id}", s.writing("name", func(ctx context.Context, r request) error {
		return s.putUser(ctx, user{r.User, r.text})
	}))
	mux.Handle("DELETE /users/{id}", s.writing("", func(ctx context.Context, r request) error {
		return s.deleteUser(ctx, r.User)
	}))

	mux.Handle("GET /teams/{team}", reading(s, http.StatusOK, "", func(ctx context.Context, r request) ([]member, error) {
		return s.teams.GetOrLoad(ctx, r.Team)
	}))
	mux.Handle("GET /teams/{team}/{id}", reading(s, http.StatusOK, "", func(ctx context.Context, r request) (map[string]string, error) {
		role, err := s.members.GetOrLoad(ctx, r.memberKey)
		return map[string]string{"role": role}, err
	}))
	mux.Handle("PUT /teams/{team}/{id}", s.writing("role", func(ctx context.Context, r request) error {
		return s.putMember(ctx, r.memberKey, r.text)
	}))
	mux.Handle("DELETE /teams/{team}/{id}", s.writing("", func(ctx context.Context, r request) error {
		return s.deleteMember(ctx, r.memberKey)
	}))

	mux.Handle("POST /users/{id}/keys", reading(s, http.StatusCreated, "", func(ctx context.Context, r request) (map[string]string, error) {
		apiKey, err := s.createKey(ctx, r.User)
		return map[string]string{"key": apiKey}, err
	}))
	mux.Handle("GET /me", reading(s, http.StatusOK, "", func(ctx context.Context, r request) (profile, error) {
		return s.authenticate(ctx, r.apiKey)
	}))
	mux.Handle("DELETE /me/key", s.writing("", func(ctx context.Context, r request) error {
		return s.deleteKey(ctx, r.apiKey)
	}))
	return mux
}

// reading returns a handler that answers with JSON. field, if any, is the one
// that the request's body must have.
func reading[T any](s *service, status int, field string, read func(context.Context, request) (T, error)) http.HandlerFunc {
	return s.handler(field, func(ctx context.Context, w http.ResponseWriter, r request) error {
		value, err := read(ctx, r)
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
		}
		return err
	})
}

func (s *service) writing(field string, write func(context.Context, request) error) http.HandlerFunc {
	return s.handler(field, func(ctx context.Context, w http.ResponseWriter, r request) error {
		err := write(ctx, r)
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	})
}

func (s *service) handler(field string, handle func(context.Context, http.ResponseWriter, request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		parsed, err := parse(r, field)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch err := handle(r.Context(), w, parsed); {
		case errors.Is(err, cachefilter.ErrNotFound):
			http.Error(w, "not found", http.StatusNotFound)
		case errors.Is(err, errUnknownKey):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, err.Error(), http.StatusUnauthorized)
		case err != nil:
			s.logger.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
			http.Error(w, "the store is unavailable", http.StatusServiceUnavailable)
		}
	}
}

func parse(r *http.Request, field string) (parsed request, err error) {
	parsed.apiKey = hashOf(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if id := r.PathValue("id"); id != "" {
		if parsed.User, err = strconv.ParseInt(id, 10, 64); err != nil {
			return parsed, errors.New("the id must be an integer")
		}
	}
	if parsed.Team = r.PathValue("team"); !isText(parsed.Team) {
		return parsed, fmt.Errorf("the team must be text of at most %d bytes", maxText)
	}
	if field == "" {
		return parsed, nil
	}
	var body struct{ Name, Role string }
	err = json.NewDecoder(r.Body).Decode(&body)
	if parsed.text = map[string]string{"name": body.Name, "role": body.Role}[field]; err != nil || parsed.text == "" || !isText(parsed.text) {
		return parsed, fmt.Errorf(`want a body like {%q: "text of 1 to %d bytes"}`, field, maxText)
	}
	return parsed, nil
}

func isText(s string) bool {
	return len(s) <= maxText && utf8.ValidString(s) && !strings.ContainsRune(s, 0)
}
