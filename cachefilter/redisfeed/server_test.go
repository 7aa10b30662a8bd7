package redisfeed

import (
	"context"
	"errors"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
	"github.com/cuckoocache/cuckoocache/internal/redistest"
)

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func configFor(t *testing.T, options redis.Options) Config {
	client := redis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return Config{Client: client, Name: "users", Logger: quiet}
}

func sourceOf(t *testing.T, constructor func(Config) (guard.Source[int64], error), config Config) guard.Source[int64] {
	t.Helper()
	source, err := constructor(config)
	must(t, err)
	return source
}

// relayOf starts a relay of a new store.
func relayOf(t *testing.T, config Config) *guardtest.Store[int64, bool] {
	store := new(guardtest.Store[int64, bool])
	for key := range int64(50_000) {
		store.Put(key, true)
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := Relay(t.Context(), config, guard.Source[int64](store)); !errors.Is(err, context.Canceled) {
			t.Errorf("Relay returned %v", err)
		}
	})
	return store
}

func checkFollowing(t *testing.T, relay, follower Config) {
	t.Helper()
	store := relayOf(t, relay)
	l := newListener(t, sourceOf(t, Follow, follower))
	store.Put(-1, true)
	store.Delete(5)
	l.expect(0, -1, 5)
	if s := l.Stats(); s.Keys != 50_000 || l.Absent(-1) || l.Absent(49_999) {
		t.Errorf("the filter lacks keys: %+v", s)
	}
}

func checkBroadcast(t *testing.T, config Config) (writer, reader *listener[int64]) {
	t.Helper()
	source := sourceOf(t, Broadcast, config) // one source may serve several caches
	writer, reader = newListener(t, source), newListener(t, source)
	writer.Changed(1, 2)
	writer.expect(0)
	reader.expect(0, 1, 2)
	return writer, reader
}

// firstError returns what stops a source's guard from being ready.
func firstError(t *testing.T, source guard.Source[int64]) error {
	g, err := guard.New(guard.Config[int64]{Source: source, Logger: quiet})
	must(t, err)
	defer g.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return g.Ready(ctx)
}

func TestBothProtocolsOfRedisWork(t *testing.T) {
	t.Parallel()
	server := redistest.New(t)
	for _, protocol := range []int{2, 3} {
		config := configFor(t, redis.Options{Addr: server.Addr, Protocol: protocol, DB: protocol})
		checkBroadcast(t, config)
		checkFollowing(t, config, config)
	}
}

func TestNamesAndDatabasesAreApart(t *testing.T) {
	t.Parallel()
	server := redistest.New(t)
	config := configFor(t, redis.Options{Addr: server.Addr})
	otherName := newListener(t, sourceOf(t, Broadcast, Config{Client: config.Client, Name: "orders"}))
	otherDatabase := newListener(t, sourceOf(t, Broadcast, configFor(t, redis.Options{Addr: server.Addr, DB: 1})))
	checkBroadcast(t, config)
	otherName.expect(0)
	otherDatabase.expect(0)
}

func TestInterruptedSubscriptionEmptiesOnlyABroadcastsCache(t *testing.T) {
	t.Parallel()
	config := configFor(t, redis.Options{Addr: redistest.New(t).Addr})
	_, member := checkBroadcast(t, config)
	store := relayOf(t, config)
	follower := newListener(t, sourceOf(t, Follow, config))

	must(t, config.Client.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err())
	store.Put(7, true)
	// Only then a barrier, or the loss of its echo would hide whether the interruption was noticed.
	const reports = "cuckoo:users:0:reports"
	eventually(t, "new subscriptions", func() bool { return config.Client.PubSubNumSub(t.Context(), reports).Val()[reports] == 2 })
	member.expect(1)
	follower.expect(0, 7)
}

func TestNothingWaitsForAServerThatHangs(t *testing.T) {
	t.Parallel()
	server := redistest.New(t)
	config := configFor(t, redis.Options{Addr: server.Addr, ReadTimeout: -1}) // the client itself waits for ever
	writer, _ := checkBroadcast(t, config)
	relayOf(t, config)
	follower := newListener(t, sourceOf(t, Follow, config))

	must(t, server.Pause(true))
	hung := time.AfterFunc(patience, func() { t.Error("a call hangs"); _ = server.Pause(false) })
	defer hung.Stop()
	must(t, writer.Write(t.Context(), 1, func(context.Context) error { return nil }))
	writer.Close()
	follower.Close()
}

func TestReportAtAReplicaIsNotTakenForSent(t *testing.T) {
	t.Parallel()
	primary, server := redistest.New(t), redistest.New(t)
	config := configFor(t, redis.Options{Addr: server.Addr})
	writer, _ := checkBroadcast(t, config)
	host, port, _ := strings.Cut(primary.Addr, ":")
	must(t, config.Client.Do(t.Context(), "replicaof", host, port).Err()) // which leaves connections open
	writer.Changed(3)
	eventually(t, "a word of the replica", func() bool { return strings.Contains(writer.Stats().Reason, "replica") })
}

func TestClusterNodeIsRefused(t *testing.T) {
	t.Parallel()
	config := configFor(t, redis.Options{Addr: redistest.ForTest(t, redistest.StartClusterNode).Addr})
	expectError(t, firstError(t, sourceOf(t, Broadcast, config)), guard.ErrSetup, "Cluster")
	expectError(t, firstError(t, sourceOf(t, Follow, config)), guard.ErrSetup, "Cluster")
	expectError(t, Relay(t.Context(), config, guard.Source[int64](new(guardtest.Store[int64, bool]))), guard.ErrSetup, "Cluster")
}

func TestBadConfigIsRefused(t *testing.T) {
	nowhere := func(context.Context, string, string) (net.Conn, error) { return nil, errDown }
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: nowhere})
	cluster, ring := redis.NewClusterClient(&redis.ClusterOptions{Dialer: nowhere}), redis.NewRing(&redis.RingOptions{Dialer: nowhere})
	defer func() { must(t, errors.Join(client.Close(), cluster.Close(), ring.Close())) }()
	for _, test := range []struct {
		config Config
		text   string
	}{
		{Config{Name: "users"}, "Client is required"},
		{Config{Name: "users", Client: (*redis.Client)(nil)}, "Client is required"},
		{Config{Name: "users", Client: cluster}, "ClusterClient"},
		{Config{Name: "users", Client: ring}, "redis.Ring"},
		{Config{Client: client}, "Name"},
		{Config{Client: client, Name: strings.Repeat("n", maxName+1)}, "Name"},
	} {
		_, err := Broadcast[int64](test.config)
		expectError(t, err, nil, test.text)
		_, err = Follow[int64](test.config)
		expectError(t, err, nil, test.text)
		expectError(t, Relay[int64](t.Context(), test.config, nil), nil, test.text)
	}
}

// serverWithACL starts a server with the manual's users, and adds a rule to each.
func serverWithACL(t *testing.T, rule string, database int) (as func(user string) Config) {
	manual, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	users := regexp.MustCompile(`(?m)^user .*`).FindAllString(string(manual), -1)
	server := redistest.New(t, strings.Join(users, rule+"\n")+rule)
	return func(user string) Config {
		options := redis.Options{Addr: server.Addr, DB: database}
		if user != "" {
			options.Username, options.Password = user, "PASSWORD"
		}
		return configFor(t, options)
	}
}

func TestTheManualsACLAllowsEachRoleAndNoMore(t *testing.T) {
	t.Parallel()
	as := serverWithACL(t, "", 0)
	checkBroadcast(t, as("member"))
	checkFollowing(t, as("relay"), as("follower"))

	topic, err := topicOf[int64](as("follower"))
	must(t, err)
	for _, channel := range []string{topic.beats(), topic.logOf(1), topic.toFollower(1), topic.reports()} {
		expectError(t, topic.publish(t.Context(), packet{channel: channel}), guard.ErrSetup, "NOPERM")
	}
	expectError(t, firstError(t, sourceOf(t, Broadcast, as("follower"))), guard.ErrSetup, "NOPERM")
	expectError(t, firstError(t, sourceOf(t, Follow, as("member"))), guard.ErrSetup, "NOPERM")
	expectError(t, firstError(t, sourceOf(t, Follow, as("nobody"))), guard.ErrSetup, "WRONGPASS")
	expectError(t, firstError(t, sourceOf(t, Follow, as(""))), guard.ErrSetup, "NOAUTH")
	expectError(t, Relay(t.Context(), as("follower"), guard.Source[int64](new(guardtest.Store[int64, bool]))), guard.ErrSetup, "NOPERM")
}

func TestTheManualsACLNeedsSelectForAnotherDatabase(t *testing.T) {
	t.Parallel()
	as := serverWithACL(t, " +select", 1)
	checkBroadcast(t, as("member"))
	checkFollowing(t, as("relay"), as("follower"))
	expectError(t, firstError(t, sourceOf(t, Broadcast, serverWithACL(t, "", 1)("member"))), guard.ErrSetup, "NOPERM")
}
