package postgres

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A row is a key, and the history of its version. Keys need no quoting.
type row struct {
	key     string
	version *register
}

// keyOf returns a key that the server makes, or for a negative id one that a writer chooses.
func keyOf(id int64) string { return fmt.Sprint("José ", id) }

// newRows returns rows that do not exist yet. Keys that start with Z are in a
// partition of their own.
func (w *world) newRows(prefix string, n int) (rows []row) {
	for range n {
		rows = append(rows, w.oracle.add(prefix+keyOf(-w.chosenIDs.Add(1))))
	}
	return rows
}

func keysOf(rows []row) (keys []string) {
	for _, row := range rows {
		keys = append(keys, row.key)
	}
	return keys
}

// beginAll is register.begin for each of the rows.
func beginAll(rows []row, version int) (acknowledged func()) {
	var each []func()
	for _, row := range rows {
		each = append(each, row.version.begin(version))
	}
	return func() {
		for _, acknowledged := range each {
			acknowledged()
		}
	}
}

// A row's version is a sum, so that a write can raise it by changing nothing but
// a number, a value that is stored out of line, a NULL, or an empty string.
const (
	noteNumber = "coalesce(split_part(note, ' ', 1)::int, 0)"
	rowVersion = "(version + " + noteNumber + " + (blank IS NOT NULL)::int + (filled IS NULL)::int)"
)

var increments = []string{
	"version = version + 1",
	"version = version + 1, touched = touched + 1",
	"note = rpad((" + noteNumber + " + 1)::text, 3000)",
	"blank = '', version = version + (blank IS NOT NULL)::int",
	"filled = NULL, version = version + (filled IS NULL)::int",
}

// changeSQL takes a row to its next version, or deletes it. To repeat it does no harm.
func changeSQL(rng *rand.Rand, key string, version int) string {
	if version == absent {
		return fmt.Sprintf("DELETE FROM app.items WHERE key = '%s'", key)
	}
	return fmt.Sprintf("UPDATE app.items SET %s WHERE key = '%s' AND %s = %d", pick(rng, increments...), key, rowVersion, version-1)
}

// insertSQL adds a row for each key that a query returns.
func insertSQL(table, keys string, version int) string {
	return fmt.Sprintf("INSERT INTO %s AS old (key, digest, version) SELECT key, convert_to(key, 'UTF8'), %d FROM (%s) AS new (key)", table, version, keys)
}

func generatedKeys(n int) string {
	return fmt.Sprintf("SELECT 'José ' || nextval('ids') FROM generate_series(1, %d)", n)
}

func chosenKeys(keys ...string) string { return "VALUES ('" + strings.Join(keys, "'), ('") + "')" }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }
