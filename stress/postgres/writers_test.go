package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// maxRows is small, so that most rows are cached when they change.
const maxRows = 60

// write makes one change and reads it back from some replica. Half of the time,
// that replica is told of the change.
func (w *world) write(rng *rand.Rand) {
	w.writing.RLock()
	defer w.writing.RUnlock()
	r, tell := pick(rng, w.replicas...), rng.IntN(2) == 0

	if len(w.idle) < maxRows && rng.IntN(2) == 0 {
		keys := w.insert(1+rng.IntN(2)*rng.IntN(4), rng.IntN(8) == 0)
		rows := w.record(keys)
		if tell {
			r.cache.Changed(keys...)
		}
		r.read(tell, keys...)
		w.release(rows...)
		return
	}
	for _, row := range w.take(1) {
		version := pick(rng, absent, row.version.last()+1, row.version.last()+1)
		if tell {
			_ = r.cache.Write(context.Background(), row.key, func(context.Context) error { w.set(rng, row, version); return nil })
		} else {
			r.read(false, row.key) // so that there is a value to drop
			w.set(rng, row, version)
			if rng.IntN(2) == 0 {
				r.syncIfQuick()
			}
		}
		r.read(tell, row.key)
		w.release(row)
	}
}

// writeThrough gives a replica a row's value just after another writer has changed it.
func (w *world) writeThrough(rng *rand.Rand) {
	w.writing.RLock()
	defer w.writing.RUnlock()
	r, began := w.writtenThrough, time.Now()
	if r.synced.Load().IsZero() {
		return // no feed knows of the changes before its first snapshot
	}
	for _, row := range w.take(1) {
		defer w.release(row)
		items, err := r.load(context.Background(), []string{row.key})
		if err != nil {
			return
		}
		w.set(rng, row, pick(rng, absent, row.version.last()+1))
		if rng.IntN(4) > 0 {
			r.syncIfQuick() // so that the feed's word of the change comes first
		}
		r.set(rng, items[row.key], began)
	}
}

// set gives the cache a value that was read after began.
func (r *replica) set(rng *rand.Rand, it item, began time.Time) {
	r.setting.Lock()
	defer r.setting.Unlock()
	if rng.IntN(2) == 0 {
		r.cache.Set(it.Key, it, 1)
	} else {
		r.cache.Compute(it.Key, func(item, bool) (item, cachefilter.Op) { return it, cachefilter.Store })
	}
	if time.Since(began) >= maxLag {
		r.setLate[it.Key] = true
	}
}

func (r *replica) wasSetLate(key string) bool {
	r.setting.Lock()
	defer r.setting.Unlock()
	return r.setLate[key]
}

// changeRate changes the one row of a table that is joined to every item.
func (w *world) changeRate(rng *rand.Rand) {
	defer time.Sleep(50 * time.Millisecond) // for the replica to fill
	w.writing.RLock()
	defer w.writing.RUnlock()
	next := w.oracle.rate.last() + 1
	w.persist(w.oracle.rate, next, fmt.Sprintf(pick(rng,
		"UPDATE app.rates SET rate = greatest(rate, %d)",
		"WITH old AS (DELETE FROM app.rates WHERE rate < %[1]d RETURNING id) INSERT INTO app.rates SELECT id + 1, %[1]d FROM old"), next))
	w.joined.syncIfQuick()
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
	rows, _ := tx.Query(ctx, insertSQL("app.items", generatedKeys(n), 1)+" RETURNING key")
	if keys, err = pgx.CollectRows(rows, pgx.RowTo[string]); err != nil || rollBack || tx.Commit(ctx) != nil {
		return nil
	}
	return keys
}

// record tells the oracle of new rows, whose keys are known only now that they have committed.
func (w *world) record(keys []string) (rows []row) {
	for _, key := range keys {
		var id int64
		_, _ = fmt.Sscanf(key, "José %d", &id)
		w.lastID.Store(id)
		rows = append(rows, w.oracle.add(key, 1))
	}
	return rows
}

// take returns up to n rows that exist, which no other writer changes until release.
func (w *world) take(n int) (rows []row) {
	for range n {
		select {
		case row := <-w.idle:
			rows = append(rows, row)
		default:
			return rows
		}
	}
	return rows
}

// release lets any writer change those of the rows that exist.
func (w *world) release(rows ...row) {
	for _, row := range rows {
		if row.version.last() != absent {
			w.idle <- row
		}
	}
}

func (w *world) set(rng *rand.Rand, row row, version int) {
	w.persist(row.version, version, changeSQL(rng, row.key, version))
}

// persist repeats a change until it is acknowledged. The statement must do no
// harm if an earlier attempt has committed, or commits late.
func (w *world) persist(r *register, value int, sql string) {
	acknowledged := r.begin(value)
	if w.retry(sql, func(ctx context.Context) error {
		_, err := w.writersPool.Exec(ctx, sql)
		return err
	}) {
		acknowledged()
	}
}

// retry outlasts any event, and otherwise fails the test.
func (w *world) retry(what string, attempt func(context.Context) error) (succeeded bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		switch err := attempt(ctx); {
		case err == nil:
			return true
		case ctx.Err() != nil || w.t.Failed():
			w.failf("%s: %v", what, err)
			return false
		}
		time.Sleep(5 * time.Millisecond)
	}
}
