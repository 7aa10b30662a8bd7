package postgres

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A script makes the SQL of a random transaction that is too large for the
// server to decode in memory, and works out what it leaves in the rows.
type script struct {
	rng      *rand.Rand
	rows     []row
	versions []int // of the rows, after the statements so far
}

const (
	maxDepth = 2 // of subtransactions

	// The server treats a change otherwise if it decodes it before its rollback.
	awaitSenders = "CALL await_senders()"
)

// statements returns SQL or, inside a DO block, PL/pgSQL.
func (s *script) statements(depth int, inBlock bool) string {
	var sql strings.Builder
	for range 2 + s.rng.IntN(4) {
		switch n := s.rng.IntN(7); {
		case n < 2 && depth < maxDepth:
			sql.WriteString(s.subtransaction(inBlock, s.rng.IntN(2) == 0, func(inBlock bool) string { return s.statements(depth+1, inBlock) }))
		case n < 4:
			sql.WriteString(s.changeRow())
		case n < 6:
			sql.WriteString(s.ballast())
		default:
			sql.WriteString(awaitSenders)
		}
		sql.WriteString(";\n")
	}
	return sql.String()
}

// subtransaction returns a savepoint or an exception block, around a body.
func (s *script) subtransaction(inBlock, rollBack bool, makeBody func(inBlock bool) string) string {
	before, isBlock := slices.Clone(s.versions), inBlock || s.rng.IntN(2) == 0
	body := makeBody(isBlock)
	if rollBack {
		s.versions = before
		if isBlock {
			body += "RAISE 'undo';\n"
		} else {
			body += "ROLLBACK TO s;\n"
		}
	}
	if !isBlock {
		return "SAVEPOINT s;\n" + body + "RELEASE s"
	}
	if body = "BEGIN\n" + body + "EXCEPTION WHEN raise_exception THEN END"; inBlock {
		return body
	}
	return "DO $$ " + body + " $$"
}

// hugeRollback undoes changes along with a value of more than 4,096 chunks. The
// server reads no more than that back from disk at once, and then forgets that
// it has streamed the subtransaction.
func (s *script) hugeRollback() string {
	return s.subtransaction(false, true, func(bool) (sql string) {
		for range 2 * len(s.rows) {
			sql += s.changeRow() + ";\n"
		}
		return sql + "INSERT INTO attic.files VALUES (nextval('file_ids'), repeat('x', 8400000));\n" + awaitSenders + ";\n"
	}) + ";\n" + s.changeRow()
}

func (s *script) changeRow() string {
	i := s.rng.IntN(len(s.rows))
	key, next := s.rows[i].key, s.versions[i]+1
	if s.versions[i] == absent {
		next = s.rows[i].version.last() + 1 // so that an old value cannot pass for the new row's
	}
	if s.versions[i] == absent || s.rng.IntN(4) == 0 {
		s.versions[i] = next
		return insertSQL("app.items", chosenKeys(key), next) + " ON CONFLICT (key) DO UPDATE SET version = old.version + 1"
	}
	s.versions[i] = pick(s.rng, absent, next)
	return changeSQL(s.rng, key, s.versions[i])
}

// ballast returns a write of about logical_decoding_work_mem, or twice that, to a
// table that no cache follows. The server cannot stream in the middle of a value
// that is stored out of line, or of an upsert, and so spills those to disk.
func (s *script) ballast() string {
	table, size := pick(s.rng, "app.files", "attic.files"), 50_000+s.rng.IntN(90_000)
	const bytesPerRow = 300
	return pick(s.rng,
		fmt.Sprintf("INSERT INTO %s VALUES (nextval('file_ids'), repeat('x', %d))", table, size),
		fmt.Sprintf("INSERT INTO %s SELECT nextval('file_ids'), repeat('x', 160) FROM generate_series(1, %d)", table, size/bytesPerRow),
		fmt.Sprintf("INSERT INTO %s VALUES (nextval('file_ids'), repeat('x', %d)) ON CONFLICT (id) DO UPDATE SET body = ''", table, size),
		fmt.Sprintf("INSERT INTO %s SELECT nextval('file_ids'), repeat('x', 160) FROM generate_series(1, %d) ON CONFLICT DO NOTHING", table, size/bytesPerRow))
}

func (w *world) writeMuch(rng *rand.Rand) {
	w.runScript(rng, pick(rng, "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"), func(s *script) string { return s.statements(0, false) })
	time.Sleep(20 * time.Millisecond) // so that its ballast leaves the servers time for the rest
}

// runScript ends its transaction in one phase or two, and reads the rows from
// some replica before and after that.
func (w *world) runScript(rng *rand.Rand, end string, write func(*script) string) {
	w.scripting.Lock()
	defer w.scripting.Unlock()
	w.writing.RLock()
	defer w.writing.RUnlock()
	s := &script{rng: rng, rows: w.take(4)}
	if len(w.idle) < maxRows {
		s.rows = append(s.rows, w.newRows("", 2)...)
	}
	defer w.release(s.rows...)
	if len(s.rows) == 0 {
		return
	}
	for _, row := range s.rows {
		s.versions = append(s.versions, row.version.last())
	}
	old, r := slices.Clone(s.versions), pick(rng, w.replicas...)
	var acknowledgements []func()
	committed := w.transact(write(s), end, rng.IntN(3) == 0, func() {
		r.readWithin(50*time.Millisecond, false, keysOf(s.rows)) // it may queue behind DDL that waits for this transaction
		for i, row := range s.rows {
			if end == "COMMIT" && s.versions[i] != old[i] {
				acknowledgements = append(acknowledgements, row.version.begin(s.versions[i]))
			}
		}
	})
	if committed {
		w.largeCommits.Add(1)
		for _, acknowledged := range acknowledgements {
			acknowledged()
		}
	} else {
		for i, row := range s.rows {
			row.version.begin(old[i])()
		}
	}
	r.read(false, keysOf(s.rows)...)
}

// transact runs sql in a transaction, and calls beforeEnd once that is open or
// prepared. If an event takes the connection, it asks the server what became of it.
func (w *world) transact(sql, end string, twoPhase bool, beforeEnd func()) (committed bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := w.writersPool.Acquire(ctx)
	if err != nil {
		return false
	}
	var xid string
	if _, err = conn.Exec(ctx, "BEGIN"); err == nil {
		err = conn.QueryRow(ctx, "SELECT pg_current_xact_id()::text").Scan(&xid)
	}
	if twoPhase {
		sql, end = sql+"; PREPARE TRANSACTION '"+xid+"'", end+" PREPARED '"+xid+"'"
	}
	if err == nil {
		_, err = conn.Exec(ctx, sql)
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Severity == "ERROR" {
		w.failf("%v in:\n%s", err, sql)
	}
	if beforeEnd(); err == nil {
		_, _ = conn.Exec(ctx, end)
	}
	conn.Release()

	var status string
	return xid != "" && w.retry("ending a large transaction", func(ctx context.Context) error {
		err := w.writersPool.QueryRow(ctx, "SELECT pg_xact_status($1::text::xid8)", xid).Scan(&status)
		if err != nil || status != "in progress" {
			return err
		}
		if twoPhase {
			_, _ = w.writersPool.Exec(ctx, end)
		}
		return errors.New("it is still in progress")
	}) && status == "committed"
}
