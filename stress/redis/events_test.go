package redis

import (
	"context"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/cuckoocache/cuckoocache/internal/pgtest"
	"github.com/cuckoocache/cuckoocache/internal/redistest"
)

// outage outlasts every lease.
const outage = maxLag + 300*time.Millisecond

type event struct {
	name       string
	happen     func(*world)
	startsOver bool // followers empty their caches; otherwise they must not
}

// Each story has its own servers, and they run side by side.
var stories = []struct {
	name              string
	standby, sentinel bool
	events            []event
}{
	{name: "relays", events: []event{
		{"each relay is killed", (*world).killEachRelay, false},
		{"each relay is paused", (*world).pauseEachRelay, false},
		{"both relays are lost", (*world).loseBothRelays, true},
	}},
	{name: "servers", standby: true, events: []event{
		{"Redis is killed", (*world).killRedis, false},
		{"a replica that missed messages is promoted", (*world).promoteReplica, false},
		{"a PostgreSQL switchover", (*world).switchOver, true},
	}},
	{name: "failover", sentinel: true, events: []event{
		{"Sentinel replaces a dead primary", func(w *world) { w.redis.Kill() }, false},
	}},
	{name: "switchover", sentinel: true, events: []event{
		{"Sentinel replaces a primary that goes on running", (*world).replaceLivingPrimary, false},
	}},
}

func (w *world) killEachRelay() {
	for i, r := range w.relays {
		r.kill()
		w.settle()
		w.relays[i] = w.startRelay()
		w.awaitRelays(w.relays[i])
	}
}

func (w *world) pauseEachRelay() {
	for _, r := range w.relays {
		w.must(redistest.Pause(r.Process, true))
		w.settle()
		w.must(redistest.Pause(r.Process, false))
	}
}

func (w *world) loseBothRelays() {
	for _, r := range w.relays {
		r.kill()
	}
	time.Sleep(outage)
	w.startRelays()
}

// withoutRedis lets time pass in which no cache can reach the server.
func (w *world) withoutRedis() {
	w.unreachable.Store(true)
	time.Sleep(outage)
	w.unreachable.Store(false)
}

func (w *world) killRedis() {
	w.redis.Kill()
	w.withoutRedis()
	w.must(w.redis.Restart())
}

func (w *world) newReplica() *redistest.Server {
	replica := redistest.ForTest(w.t, w.redis.Replica)
	client := replica.Client(w.t)
	w.await("the replica's link", func(ctx context.Context) bool {
		return client.InfoMap(ctx, "replication").Item("Replication", "master_link_status") == "up"
	})
	return replica
}

// promoteReplica loses what the primary did not pass on, and what is sent to it while it hangs.
func (w *world) promoteReplica() {
	replica := w.newReplica()
	client := replica.Client(w.t)
	w.must(client.Do(w.t.Context(), "replicaof", "no", "one").Err())
	w.must(client.ConfigRewrite(w.t.Context()).Err()) // or a restart would make it a replica again
	time.Sleep(100 * time.Millisecond)
	w.must(w.redis.Pause(true))
	w.withoutRedis()
	w.redis.Kill()
	w.useRedis(replica)
}

func (w *world) useRedis(server *redistest.Server) {
	w.redis = server
	w.must(os.WriteFile(w.File+".new", []byte(server.Addr), 0o600))
	w.must(os.Rename(w.File+".new", w.File))
}

func (w *world) startSentinel() {
	w.newReplica() // first, since Sentinel looks for new ones only every 10 s
	w.Sentinel = redistest.ForTest(w.t, w.redis.Sentinel).Addr
	sentinel := w.sentinelClient()
	w.await("Sentinel's knowledge of the replica", func(ctx context.Context) bool {
		replicas := sentinel.Replicas(ctx, redistest.SentinelName).Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
}

func (w *world) sentinelClient() *redis.SentinelClient {
	client := redis.NewSentinelClient(&redis.Options{Addr: w.Sentinel})
	w.t.Cleanup(func() { _ = client.Close() })
	return client
}

// replaceLivingPrimary is the hard case, since no subscription breaks.
func (w *world) replaceLivingPrimary() {
	sentinel := w.sentinelClient()
	w.await("the start of a failover", func(ctx context.Context) bool { return sentinel.Failover(ctx, redistest.SentinelName).Err() == nil })
	w.await("the end of the failover", func(ctx context.Context) bool {
		return sentinel.Master(ctx, redistest.SentinelName).Val()["flags"] == "master"
	})
	time.Sleep(outage)
}

// switchOver loses no commit. It leaves the old primary running and read-only,
// with the relays' connections open.
func (w *world) switchOver() {
	defer w.awaitRelays(w.relays[:]...)
	w.writing.Lock()
	defer w.writing.Unlock()
	var end string
	w.must(w.pool.QueryRow(w.t.Context(), "SELECT pg_logical_emit_message(true, '', '')::text").Scan(&end))
	w.must(w.primary.Fence())
	w.awaitSQL(w.standby, "SELECT pg_last_wal_replay_lsn() >= '"+end+"'")
	w.awaitSQL(w.primary, "SELECT current_setting('default_transaction_read_only')::bool")
	w.must(w.standby.Promote())
	w.primary = w.standby
	w.pool.Reset() // loaders must read the primary
}

func (w *world) awaitSQL(server *pgtest.Cluster, sql string) {
	conn, err := pgx.Connect(w.t.Context(), pgtest.DSN(server.Addr, "postgres", "postgres"))
	w.must(err)
	defer conn.Close(w.t.Context()) //nolint:errcheck // its work is done
	w.await(sql, func(ctx context.Context) (yes bool) { w.must(conn.QueryRow(ctx, sql).Scan(&yes)); return yes })
}
