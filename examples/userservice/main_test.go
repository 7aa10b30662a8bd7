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

func (r replica) awaitTrust() {
	r.await("/metrics", `{cache="users",state="trusted"} 1`)
	r.await("/metrics", `{cache="members",state="trusted"} 1`)
}

func exercise(writer, reader replica) {
	reader.awaitTrust()
	reader.want("GET", "/users/1", "", `{"id":1,"name":"user 1","teams":[]}`)
	reader.want("GET", "/users/1001", "", "404")

	// A new row is found at once, on any replica.
	writer.want("PUT", "/users/1002", `{"name":"Grace'); --"}`, "204")
	reader.want("GET", "/users/1002", "", "Grace'); --")
	for _, id := range []string{"1001", "1003"} {
		writer.want("POST", "/users", `{"name":"Ada"}`, `201 Created {"id":`+id)
		reader.want("GET", "/users/"+id, "", "Ada")
	}
	reader.want("GET", "/teams/go/1001", "", "404")
	writer.want("PUT", "/teams/go/1001", `{"role":"lead"}`, "204")
	reader.want("GET", "/teams/go/1001", "", "lead")

	// A change to a cached value is seen at once by its writer, and soon by the others.
	seen := func(path, want string) {
		writer.want("GET", path, "", want)
		reader.await(path, want)
	}
	seen("/users/1001", `"teams":["go"]`)
	writer.want("DELETE", "/teams/go/1001", "", "204")
	seen("/users/1001", `"teams":[]`)
	writer.want("PUT", "/teams/sql/1001", `{"role":"member"}`, "204")
	seen("/teams/sql/1001", "member")
	writer.want("DELETE", "/users/1001", "", "204")
	seen("/users/1001", "404")
	seen("/teams/sql/1001", "404")

	writer.want("PUT", "/teams/go/1001", `{"role":"lead"}`, "404")
	writer.want("GET", "/users/one", "", "400")
	writer.want("GET", "/teams/%00/1", "", "400")
	writer.want("PUT", "/users/1", "Ada", "400")
	writer.want("PUT", "/teams/go/1", `{"name":"Ada"}`, "400")
}

func TestEmbeddedStore(t *testing.T) {
	r := start(t, "")
	exercise(r, r)
	r.want("GET", "/teams/none/1", "", "404")
	if strings.Contains(r.call("GET", "/metrics", ""), `queries_saved_total{cache="members"} 0`) {
		t.Error("no query was saved")
	}
}

func TestTwoReplicas(t *testing.T) {
	// A slot for each replica, and one left for a standby.
	dsn := pgtest.DSN(pgtest.New(t, "max_replication_slots=3").Addr, "postgres", "postgres")
	writer, reader := start(t, dsn), start(t, dsn)
	writer.awaitTrust()
	exercise(writer, reader)
}
