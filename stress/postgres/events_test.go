package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

var events = []struct {
	name   string
	happen func(*world)
}{
	{"an enum's label is renamed", func(w *world) {
		old := w.oracle.label.last()
		w.alter(w.oracle.label, old+1, fmt.Sprintf("ALTER TYPE label RENAME VALUE '%d' TO '%d'", old, old+1))
	}},
	{"two columns swap names", func(w *world) {
		w.alter(w.oracle.side, 1-w.oracle.side.last(), `
			ALTER TABLE app.items RENAME side TO swapping;
			ALTER TABLE app.items RENAME other_side TO side;
			ALTER TABLE app.items RENAME swapping TO other_side`)
	}},
	{"a column is dropped and added with a default", func(w *world) {
		next := w.oracle.edition.last() + 1
		w.alter(w.oracle.edition, next, fmt.Sprintf("ALTER TABLE app.items DROP edition, ADD edition int DEFAULT %d", next))
	}},
	{"the table is rewritten", func(w *world) { w.exec("VACUUM FULL app.items") }},
	{"the table is truncated", (*world).truncate},
	{"rows are inserted while the table is out of the publication", (*world).insertUnpublished},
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

func (w *world) kill(which string) {
	w.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND " + which)
}

func (w *world) truncate() {
	w.writing.Lock()
	defer w.writing.Unlock()
	var acknowledgements []func()
	for len(w.idle) > 0 {
		acknowledgements = append(acknowledgements, (<-w.idle).version.begin(absent))
	}
	w.exec("TRUNCATE app.items")
	for _, acknowledged := range acknowledgements {
		acknowledged()
	}
}

// insertUnpublished is one transaction, so no barrier sees the table while it is away.
func (w *world) insertUnpublished() {
	leave, table, comeBack := "ALTER TABLE app.items SET SCHEMA attic", "attic.items", "ALTER TABLE attic.items SET SCHEMA app"
	if !w.bySchema {
		leave, table, comeBack = "ALTER PUBLICATION keys DROP TABLE app.items", "app.items", "ALTER PUBLICATION keys ADD TABLE app.items"
	}
	var keys []string
	w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
		batch := new(pgx.Batch)
		batch.Queue(leave)
		batch.Queue("INSERT INTO " + table + " (version) SELECT 1 FROM generate_series(1, 20) RETURNING key").Query(func(rows pgx.Rows) (err error) {
			keys, err = pgx.CollectRows(rows, pgx.RowTo[string])
			return err
		})
		batch.Queue(comeBack)
		return conn.SendBatch(ctx, batch).Close()
	})
	w.release(w.record(keys)...)
}

// switchOver loses no commit. It leaves the old primary running and read-only,
// with the feeds' connections open: the hard case, since nothing fails.
func (w *world) switchOver() {
	w.writing.Lock()
	defer w.writing.Unlock()
	end := query[string](w, w.primary, "SELECT pg_logical_emit_message(true, 'switchover', '')::text")[0]
	w.must(w.primary.Fence())
	for deadline := time.Now().Add(patience); !query[bool](w, w.standby, "SELECT pg_last_wal_replay_lsn() >= '"+end+"'")[0]; {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			w.t.Fatal("the standby did not catch up")
		}
	}
	w.must(w.standby.Promote())
	for query[string](w, w.primary, "SHOW default_transaction_read_only")[0] != "on" {
		time.Sleep(time.Millisecond)
	}
	w.primary, w.standby = w.standby, w.primary
	for _, pool := range w.pools {
		pool.Reset() // loaders must read the primary
	}
}
