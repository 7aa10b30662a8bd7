package main

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type replica struct {
	t      *testing.T
	url    string
	apiKey string // sent with each request
}

// as returns the replica as the holder of an API key sees it.
func (r replica) as(apiKey string) replica { return replica{r.t, r.url, apiKey} }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func start(t *testing.T, o options) replica {
	t.Helper()
	listener := listen(t)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- serve(ctx, listener, o, slog.New(slog.NewTextHandler(t.Output(), nil))) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return replica{t: t, url: "http://" + listener.Addr().String()}
}

// call returns the status and the body.
func (r replica) call(method, path, body string) string {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+r.apiKey)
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

func (r replica) awaitTrust(caches ...string) {
	for _, cache := range caches {
		r.await("/metrics", `{cache="`+cache+`",state="trusted"} 1`)
	}
}

func (r replica) newKey(userID string) string {
	r.t.Helper()
	reply := r.call("POST", "/users/"+userID+"/keys", "")
	apiKey, ok := strings.CutPrefix(reply, `201 Created {"key":"`)
	if !ok {
		r.t.Fatal(reply)
	}
	return strings.TrimSuffix(apiKey, "\"}\n")
}

// exercise changes users, teams and keys through one replica, and reads them through both.
func exercise(writer, reader replica) {
	reader.want("GET", "/users/1", "", `{"id":1,"name":"user 1","teams":[]}`)
	reader.want("GET", "/users/1004", "", "404")

	// A row that nobody has asked for is found at once, on any replica.
	writer.want("PUT", "/users/1002", `{"name":"Grace'); --"}`, "204")
	reader.want("GET", "/users/1002", "", "Grace'); --")
	for _, id := range []string{"1001", "1003"} {
		writer.want("POST", "/users", `{"name":"Ada"}`, `201 Created {"id":`+id)
		reader.want("GET", "/users/"+id, "", "Ada")
	}
	first, second := writer.newKey("1001"), writer.newKey("1001")

	// A change to a cached value is seen at once by its writer, and soon by the others.
	seenAs := func(apiKey, path, want string) {
		writer.as(apiKey).want("GET", path, "", want)
		reader.as(apiKey).await(path, want)
	}
	seen := func(path, want string) { seenAs("", path, want) }
	seen("/teams/go/1001", "404")
	seen("/teams/go", "200 OK []")
	writer.want("PUT", "/teams/go/1001", `{"role":"lead"}`, "204")
	seen("/teams/go/1001", "lead")
	seen("/teams/go", `[{"user":1001,"role":"lead"}]`)
	seen("/users/1001", `"teams":["go"]`)
	writer.want("DELETE", "/teams/go/1001", "", "204")
	seen("/teams/go", "200 OK []")
	seen("/users/1001", `"teams":[]`)

	seenAs(first, "/me", "Ada")
	seenAs(second, "/me", "Ada")
	writer.as(first).want("DELETE", "/me/key", "", "204")
	seenAs(first, "/me", "401")

	writer.want("PUT", "/teams/sql/1001", `{"role":"member"}`, "204")
	seen("/teams/sql/1001", "member")
	seen("/teams/sql", "member")
	writer.want("DELETE", "/users/1001", "", "204")
	seen("/users/1001", "404")
	seen("/teams/sql/1001", "404")
	seen("/teams/sql", "200 OK []")
	seenAs(second, "/me", "401")

	writer.want("GET", "/me", "", "401")
	writer.want("POST", "/users/1001/keys", "", "404")
	writer.want("PUT", "/teams/go/1001", `{"role":"lead"}`, "404")
	writer.want("GET", "/users/one", "", "400")
	writer.want("GET", "/teams/%00/1", "", "400")
	writer.want("PUT", "/users/1", "Ada", "400")
	writer.want("PUT", "/teams/go/1", `{"name":"Ada"}`, "400")
}

func TestEmbeddedStore(t *testing.T) {
	r := start(t, options{mode: direct})
	r.awaitTrust("users", "members", "keys")
	exercise(r, r)
	r.want("GET", "/teams/none/1", "", "404")
	if strings.Contains(r.call("GET", "/metrics", ""), `queries_saved_total{cache="members"} 0`) {
		t.Error("no query was saved")
	}
}

func TestFleet(t *testing.T) {
	for name, test := range map[string]struct {
		writer, reader mode
		slots          int
	}{
		"each with a slot":       {direct, direct, 2},
		"a relay and a follower": {relay, follow, 1},
		"broadcast":              {broadcast, broadcast, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var o options
			if test.reader != direct {
				o.redis = "redis://" + redistest.New(t).Addr
			}
			var db *pgx.Conn
			o.dsn, db = newDatabase(t)
			writer, reader := start(t, options{o.dsn, o.redis, test.writer}), start(t, options{o.dsn, o.redis, test.reader})
			for _, r := range []replica{writer, reader} {
				r.awaitTrust("users", "members", "teams", "keys")
			}
			exercise(writer, reader)
			if slots := count(t, db, "SELECT count(*) FROM pg_replication_slots"); slots != test.slots {
				t.Errorf("%d replication slots, want %d", slots, test.slots)
			}
		})
	}
}

func TestAKeyStaysCachedWhileItIsUsed(t *testing.T) {
	t.Parallel()
	dsn, db := newDatabase(t)
	r := start(t, options{dsn: dsn, mode: direct})
	r.awaitTrust("keys")
	r = r.as(r.newKey("1"))
	const requests = 50
	for range requests {
		r.want("GET", "/me", "", "user 1")
		time.Sleep(5 * time.Millisecond) // for the feed to bring the touch
	}
	// The feed's word of the insert may drop the key once, and so may a busy machine.
	metric := regexp.MustCompile(`loads_total{cache="keys"} (\d+)`).FindStringSubmatch(r.call("GET", "/metrics", ""))
	if loads, _ := strconv.Atoi(metric[1]); loads > requests/10 {
		t.Errorf("%d loads for %d requests", loads, requests)
	}
	if count(t, db, "SELECT count(last_used_at) FROM userservice.api_keys WHERE hash = sha256($1)", []byte(r.apiKey)) != 1 {
		t.Error("no row has the key's hash and the time of its use")
	}
}

func TestServesBeforeItsCachesAreReady(t *testing.T) {
	t.Parallel()
	dsn, db := newDatabase(t)
	if _, err := db.Exec(t.Context(), "BEGIN; SELECT pg_current_xact_id()"); err != nil { // no slot is made until this ends
		t.Fatal(err)
	}
	r := start(t, options{dsn: dsn, mode: direct})
	r.want("GET", "/users/1", "", "user 1")
	r.want("GET", "/metrics", "", `{cache="users",state="trusted"} 0`)
}

func TestWrongFlagsAreRefused(t *testing.T) {
	for want, o := range map[string]options{
		"want -mode direct without": {mode: direct, redis: "redis://"},
		"relay, follow or":          {mode: "leader"},
		"needs -dsn":                {mode: follow, redis: "redis://"},
		"-redis must be a URL":      {mode: relay, dsn: "postgres://"},
	} {
		if err := serve(t.Context(), listen(t), o, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}

func newDatabase(t *testing.T) (dsn string, conn *pgx.Conn) {
	t.Helper()
	dsn = pgtest.DSN(pgtest.New(t).Addr, "postgres", "postgres")
	conn, err := pgx.Connect(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return dsn, conn
}

func count(t *testing.T, conn *pgx.Conn, sql string, args ...any) (n int) {
	t.Helper()
	if err := conn.QueryRow(t.Context(), sql, args...).Scan(&n); err != nil {
		t.Fatal(err)
	}
	return n
}
