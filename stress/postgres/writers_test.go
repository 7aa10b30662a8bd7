package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
)

// maxRows is small, so that most rows are cached when they change.
const maxRows = 60

type row struct {
	key     string
	version *register
}

// write makes one change and reads it back from some replica. Half of the time,
// that replica is told of the change.
func (w *world) write(rng *rand.Rand) {
	w.writing.RLock()
	defer w.writing.RUnlock()
	r, tell := w.replicas[rng.IntN(len(w.replicas))], rng.IntN(2) == 0

	if len(w.idle) < maxRows && rng.IntN(3) == 0 {
		keys := w.insert(1+rng.IntN(2)*rng.IntN(4), rng.IntN(8) == 0)
		rows := w.record(keys)
		if tell {
			r.cache.Changed(keys...)
		}
		r.read(tell, keys...)
		w.release(rows...)
		return
	}

	var row row
	select {
	case row = <-w.idle:
	default:
		return
	}
	version := absent
	if rng.IntN(2) == 0 {
		version = row.version.last() + 1
		defer w.release(row)
	}
	if tell {
		_ = r.cache.Write(context.Background(), row.key, func(context.Context) error { w.set(row, version); return nil })
	} else {
		w.set(row, version)
	}
	r.read(tell, row.key)
}

// insert adds rows whose keys the server makes. If the reply is lost, the rows
// are of no interest, whether or not they exist.
func (w *world) insert(n int, rollBack bool) (keys []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	tx, err := w.writersPool.Begin(ctx)
	if err != nil {
		return nil
	}
	defer tx.Rollback(ctx) //nolint:errcheck // the connection may be dead
	rows, _ := tx.Query(ctx, "INSERT INTO app.items (version) SELECT 1 FROM generate_series(1, $1) RETURNING key", n)
	if keys, err = pgx.CollectRows(rows, pgx.RowTo[string]); err != nil || rollBack || tx.Commit(ctx) != nil {
		return nil
	}
	return keys
}

// record tells the oracle of new rows.
func (w *world) record(keys []string) (rows []row) {
	for _, key := range keys {
		var id int64
		_, _ = fmt.Sscanf(key, "José %d", &id)
		w.lastID.Store(id)
		rows = append(rows, row{key, w.oracle.inserted(key)})
	}
	return rows
}

// release lets any writer change the rows.
func (w *world) release(rows ...row) {
	for _, row := range rows {
		w.idle <- row
	}
}

// set repeats a change until it is acknowledged. An attempt that commits late
// does no harm, since versions only rise and keys are not used again.
func (w *world) set(row row, version int) {
	sql := "UPDATE app.items SET version = greatest(version, $2) WHERE key = $1"
	if version == absent {
		sql = "DELETE FROM app.items WHERE key = $1 AND version > $2"
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	acknowledged := row.version.begin(version)
	for {
		_, err := w.writersPool.Exec(ctx, sql, row.key, version)
		switch {
		case err == nil:
			acknowledged()
			return
		case ctx.Err() != nil:
			w.failf("writing %q: %v", row.key, err)
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}
