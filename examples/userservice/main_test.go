package main

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/internal/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type replica struct {
	t   *testing.T
	url string
}

func start(t *testing.T, dsn string) replica {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- serve(ctx, listener, dsn, slog.New(slog.NewTextHandler(t.Output(), nil))) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return replica{t, "http://" + listener.Addr().String()}
}

// call returns the status and the body.
func (r replica) call(method, path, body string) string {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // only read
	text, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(text)
}

func (r replica) want(method, path, body, want string) {
	r.t.Helper()
	if got := r.call(method, path, body); !strings.Contains(got, want) {
		r.t.Fatalf("%s %s: got %s, want %s", method, path, got, want)
	}
}

func (r replica) await(path, want string) {
	r.t.Helper()
	for end := time.Now().Add(30 * time.Second); time.Now().Before(end) && !strings.Contains(r.call("GET", path, ""), want); {
		time.Sleep(5 * time.Millisecond)
	}
	r.want("GET", path, "", want)
}

func exercise(writer, reader replica) {
	reader.await("/metrics", `state="trusted"} 1`)
	reader.want("GET", "/users/1", "", `{"id":1,"name":"user 1"}`)
	for _, id := range []string{"5000", "5001", "5002"} {
		reader.want("GET", "/users/"+id, "", "404")
	}
	if strings.Contains(reader.call("GET", "/metrics", ""), `queries_saved_total{cache="users"} 0`) {
		reader.t.Error("no query was saved")
	}
	writer.want("GET", "/users/one", "", "400")
	writer.want("PUT", "/users/5000", "Ada", "400")
	writer.want("PUT", "/users/5000", `{"name":"Ada'); --"}`, "204")
	writer.want("GET", "/users/5000", "", "Ada'); --")
	reader.await("/users/5000", "Ada'); --")
	writer.want("DELETE", "/users/1", "", "204")
	writer.want("GET", "/users/1", "", "404")
	reader.await("/users/1", "404")
}

func TestEmbeddedStore(t *testing.T) {
	r := start(t, "")
	exercise(r, r)
}

func TestTwoReplicas(t *testing.T) {
	dsn := pgtest.DSN(pgtest.New(t).Addr, "postgres", "postgres")
	exercise(start(t, dsn), start(t, dsn))
}
