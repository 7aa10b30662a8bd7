package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

type event struct {
	name   string
	happen func(*world)
}

var events = []event{
	// Most other events empty the caches before a stale value has outlived its bound.
	{"a quiet spell", func(*world) { time.Sleep(maxLag + replicaLag + 50*time.Millisecond) }},
	{"an enum's label is renamed", func(w *world) {
		old := w.oracle.label.last()
		w.alter(w.oracle.label, old+1, fmt.Sprintf("ALTER TYPE label RENAME VALUE '%d' TO '%d'", old, old+1))
	}},
	{"two columns swap names", func(w *world) {
		w.alter(w.oracle.side, 1-w.oracle.side.last(), swapSQL("side", "other_side"))
	}},
	{"a column is dropped and added with a default", func(w *world) {
		next := w.oracle.edition.last() + 1
		w.alter(w.oracle.edition, next, fmt.Sprintf("ALTER TABLE app.items DROP edition, ADD edition int DEFAULT %d", next))
	}},
	{"a column that writers change is dropped and added", func(w *world) {
		w.exec(`LOCK app.items;
			UPDATE app.items SET version = version + ` + noteNumber + `;
			ALTER TABLE app.items DROP note, ADD note text, ALTER note SET STORAGE EXTERNAL`)
	}},
	{"the ignored column swaps names with one that writers change", func(w *world) {
		w.exec("LOCK app.items; UPDATE app.items SET touched = version;" + swapSQL("touched", "version"))
	}},
	{"every row is touched", (*world).touch},
	{"a setting changes how keys are spelled", func(w *world) { w.must(w.primary.Set("bytea_output", "escape")) }},
	{"the table is rewritten", func(w *world) { w.exec("VACUUM FULL app.items") }},
	{"the table is truncated", (*world).truncate},
	{"rows are inserted while the table is out of the publication", (*world).insertUnpublished},
	{"rows are inserted while an unpublishing waits for a standby", (*world).insertBehindUnpublishing},
	{"the table is published beside a transaction that has yet to write to it", func(w *world) { w.publishBeside(w.writeLater) }},
	{"the table is published beside a transaction that has written to it", func(w *world) { w.publishBeside(w.writeEarlier) }},
	{"a partitioned table is filled, and then moved into the published schema", (*world).fillAndMoveIn},
	{"rows are inserted into a partition while its root's move waits for a standby", (*world).insertBehindMove},
	{"a partition is attached beside an open transaction, and detached", (*world).attachAndDetach},
	{"a huge subtransaction is rolled back", func(w *world) { w.runScript(w.rng, "COMMIT", (*script).hugeRollback) }},
	{"a commit is streamed long before it is visible", (*world).commitSlowly},
	{"a table with no columns gets a row", func(w *world) {
		w.withoutRescan(func() { w.exec("INSERT INTO app.nothing DEFAULT VALUES") })
	}},
	{"commits become asynchronous", func(w *world) { w.must(w.primary.Set("synchronous_commit", "off")) }},
	{"the WAL senders are killed", func(w *world) { w.kill("backend_type = 'walsender'") }},
	{"the other connections are killed", func(w *world) { w.kill("backend_type = 'client backend'") }},
	{"the server restarts", func(w *world) { w.must(w.primary.Restart()) }},
	{"a switchover", (*world).switchOver},
}

func (w *world) alter(r *register, value int, sql string) {
	acknowledged := r.begin(value)
	w.exec(sql)
	acknowledged()
}

func swapSQL(a, b string) string {
	return fmt.Sprintf(`
		ALTER TABLE app.items RENAME %[1]s TO swapping;
		ALTER TABLE app.items RENAME %[2]s TO %[1]s;
		ALTER TABLE app.items RENAME swapping TO %[2]s`, a, b)
}

// touch checks that a change to nothing but an ignored column drops no value.
func (w *world) touch() {
	if w.ignoring == nil {
		return
	}
	w.withoutRescan(func() {
		before := w.ignoring.mirror.updates.Load()
		w.exec("UPDATE app.items SET touched = touched + 1")
		if w.ignoring.sync(); w.ignoring.mirror.updates.Load() != before {
			w.ignoring.failf("touching the rows dropped their values")
		}
	})
}

func (w *world) kill(which string) {
	w.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND " + which)
}

func (w *world) truncate() {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.take(cap(w.idle))
	acknowledged := beginAll(w.oracle.allRows(), absent)
	w.exec("TRUNCATE app.items")
	acknowledged()
}

// commitSlowly has the replicas load rows after the stream has brought their change.
func (w *world) commitSlowly() {
	w.writing.RLock()
	defer w.writing.RUnlock()
	updated, inserted := w.take(10), w.newRows("", 5)
	rows := slices.Concat(updated, inserted)
	defer w.release(rows...)
	sql := insertSQL("app.items", chosenKeys(keysOf(inserted)...), 1)
	for _, row := range updated {
		sql += "; " + changeSQL(w.rng, row.key, row.version.last()+1)
	}
	for _, row := range rows {
		defer row.version.begin(row.version.last() + 1)()
	}
	w.stall(sql, func() {
		time.Sleep(20 * time.Millisecond) // for the stream
		w.eachReplica(func(r *replica) { r.read(false, keysOf(rows)...) })
	})
}

// stall commits sql, and calls meanwhile when that is in the log and not yet visible.
func (w *world) stall(sql string, meanwhile func()) {
	const stalled = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
		committing := conn.PgConn().Exec(ctx, "SET synchronous_commit = on; "+sql)
		w.await(w.primary, "EXISTS (SELECT"+stalled+")")
		meanwhile()
		w.exec("SELECT pg_cancel_backend(pid)" + stalled) // which ends the wait, not the commit
		return committing.Close()
	})
}

// withoutRescan checks that a change leaves each replica with the feed that it had.
func (w *world) withoutRescan(change func()) {
	w.writing.Lock()
	defer w.writing.Unlock()
	scans := func() (n uint64) {
		w.eachReplica((*replica).sync)
		for _, r := range w.replicas {
			n += r.cache.Stats().Guard.Rebuilds
		}
		return n
	}
	before := scans()
	change()
	if n := scans() - before; n > 0 {
		w.failf("%d replicas scanned the table again", n)
	}
}

// switchOver loses no commit. It leaves the old primary running and read-only,
// with the feeds' connections open: the hard case, since nothing fails.
func (w *world) switchOver() {
	w.writing.Lock()
	defer w.writing.Unlock()
	end := query[string](w, w.primary, "SELECT pg_logical_emit_message(true, 'switchover', '')::text")[0]
	w.must(w.primary.Fence())
	w.await(w.standby, "pg_last_wal_replay_lsn() >= '"+end+"'")
	w.must(w.standby.Promote())
	w.await(w.primary, "current_setting('default_transaction_read_only')::bool")
	w.primary, w.standby = w.standby, w.primary
	for _, pool := range w.pools {
		pool.Reset() // loaders must read the primary
	}
}
