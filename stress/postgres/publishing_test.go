package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// These events change what is published. The stream says nothing of that, and
// leaves out rows that the feed must then find by a scan.

// insertUnpublished is one transaction, so no barrier sees the table while it is away.
func (w *world) insertUnpublished() {
	leave, table, comeBack := "ALTER TABLE app.items SET SCHEMA attic", "attic.items", "ALTER TABLE attic.items SET SCHEMA app"
	if !w.bySchema {
		leave, table, comeBack = "ALTER PUBLICATION keys DROP TABLE app.items", "app.items", "ALTER PUBLICATION keys ADD TABLE app.items"
	}
	w.insertRows(table, w.newRows("", 20), func(insert string) { w.exec(leave + "; " + insert + "; " + comeBack) })
}

// insertRows has commit run the statement that inserts the rows, and asks each replica for them at once.
func (w *world) insertRows(table string, rows []row, commit func(insert string)) {
	acknowledged := beginAll(rows, 1)
	commit(insertSQL(table, chosenKeys(keysOf(rows)...), 1))
	acknowledged()
	w.eachReplica(func(r *replica) { r.readWithin(maxLag/2, false, keysOf(rows)) }) // the table may be locked
}

// insertBehindUnpublishing inserts rows that are not streamed, while the catalog
// still shows the table as published.
func (w *world) insertBehindUnpublishing() {
	w.stall("ALTER PUBLICATION keys DROP "+w.published(), func() {
		w.awaitScans()
		w.insertRows("app.items", w.newRows("", 20), w.exec)
	})
	w.exec("ALTER PUBLICATION keys ADD " + w.published())
}

// moveRoot runs a change to the schema that alone publishes the table's partition.
func (w *world) moveRoot(leave func(sql string)) {
	if !w.partitioned || !w.bySchema {
		return
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	w.exec("ALTER TABLE attic.early RESET (fillfactor)") // so that the server decides afresh whether to stream it
	// A feed that goes by the search path would rightly follow the other table of that name meanwhile.
	leave("ALTER TABLE app.items SET SCHEMA attic; ALTER TABLE public.items RENAME TO hidden")
	w.exec("ALTER TABLE attic.items SET SCHEMA app; ALTER TABLE public.hidden RENAME TO items")
}

func (w *world) fillAndMoveIn() {
	w.moveRoot(func(leave string) {
		w.exec(leave)
		w.insertRows("attic.items", w.newRows("", 5), w.exec)
	})
}

func (w *world) insertBehindMove() {
	w.moveRoot(func(leave string) {
		w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
			// Only a connection's first insert into a partition locks the root.
			_, err := conn.Exec(ctx, "BEGIN; "+insertSQL("attic.early", chosenKeys("A"), 1)+"; ROLLBACK")
			w.must(err)
			w.stall(leave, func() {
				w.insertRows("attic.early", w.newRows("", 5), func(insert string) {
					_, err = conn.Exec(ctx, insert)
					w.must(err)
					w.awaitScans()
				})
			})
			return nil
		})
	})
}

// An openTransaction calls publish in the middle of a transaction that inserts the rows.
type openTransaction func(rows []row, publish func())

// publishBeside holds the writers up, because the first row that the server
// streams of a table decides how it treats the next.
func (w *world) publishBeside(open openTransaction) {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.exec("ALTER PUBLICATION keys DROP " + w.published())
	open(w.newRows("", 20), func() { w.exec("ALTER PUBLICATION keys ADD " + w.published()) })
}

func (w *world) attachAndDetach() {
	if !w.partitioned {
		return
	}
	w.exec("CREATE TABLE attic.late (LIKE app.items INCLUDING ALL)")
	w.setIdentity("attic.late")
	brought, inserted := w.newRows("Z", 10), w.newRows("Z", 10)
	func() {
		w.writing.Lock()
		defer w.writing.Unlock()
		w.writeLater(inserted, func() {
			w.insertRows("attic.late", brought, func(insert string) {
				w.exec(insert + "; ALTER TABLE app.items ATTACH PARTITION attic.late FOR VALUES FROM ('Z') TO (MAXVALUE)")
			})
		})
	}()
	w.settle()
	acknowledged := beginAll(append(brought, inserted...), absent)
	w.exec("ALTER TABLE app.items DETACH PARTITION attic.late")
	acknowledged()
}

// writeEarlier inserts before the table is published, and may be prepared by then.
func (w *world) writeEarlier(rows []row, publish func()) {
	end := pick(w.rng, [2]string{"", "COMMIT"}, [2]string{"; PREPARE TRANSACTION 'early'", "COMMIT PREPARED 'early'"})
	w.insertRows("app.items", rows, func(insert string) {
		w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
			if _, err := conn.Exec(ctx, "BEGIN; "+insert+end[0]); err != nil {
				return err
			}
			publish()
			w.awaitScans()
			_, err := conn.Exec(ctx, end[1])
			return err
		})
	})
}

// writeLater inserts after the table is published. In between, a subtransaction
// fails before the server has streamed it, on a table that it must look up. The
// server then drops its changes, and with them the news of the publication.
func (w *world) writeLater(rows []row, publish func()) {
	w.exec("DROP TABLE IF EXISTS attic.unseen; CREATE TABLE attic.unseen (n int)")
	w.insertRows("app.items", rows, func(insert string) {
		w.connect(w.primary, func(ctx context.Context, conn *pgx.Conn) error {
			if _, err := conn.Exec(ctx, "BEGIN; SAVEPOINT s; INSERT INTO attic.unseen VALUES (0)"); err != nil {
				return err
			}
			publish()
			w.awaitScans()
			const rowsInMemory, divisionByZero = 520, "22012" // a few more than logical_decoding_work_mem holds
			_, err := conn.Exec(ctx, fmt.Sprintf("INSERT INTO attic.unseen SELECT 1/n FROM generate_series(%d, 0, -1) AS n", rowsInMemory))
			if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == divisionByZero {
				_, err = conn.Exec(ctx, "ROLLBACK TO s; "+insert+"; COMMIT")
			}
			return err
		})
	})
}

// awaitScans gives each replica time to scan the table again, unless it says
// that it waits for a transaction or refuses the table.
func (w *world) awaitScans() {
	w.eachReplica(func(r *replica) {
		for began := time.Now(); time.Since(began) < maxLag && r.cache.Stats().Guard.Code != guard.CodeWait && !r.syncIfQuick(); {
			time.Sleep(5 * time.Millisecond)
		}
	})
}
