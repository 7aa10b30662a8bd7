package wal

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// An LSN is a position in the log.
type LSN = pglogrepl.LSN

// A Snapshot tells which committed transactions a query sees: those before
// next, apart from the running ones. Its ids have 64 bits. Those in the stream
// have 32, and wrap around.
type Snapshot struct {
	next    uint64
	running []uint64 // sorted
}

// ParseSnapshot reads "oldest:next:running,running".
func ParseSnapshot(text string) (Snapshot, error) {
	var ids []uint64
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return Snapshot{}, fmt.Errorf("reading snapshot %q: %w", text, err)
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return Snapshot{}, fmt.Errorf("snapshot %q is incomplete", text)
	}
	return Snapshot{ids[1], ids[2:]}, nil
}

// widen returns the full id, within 2^31 of next, that ends in xid.
func (s Snapshot) widen(xid uint32) uint64 { return s.next + uint64(int32(xid-uint32(s.next))) }

func (s Snapshot) sees(id uint64) bool {
	_, running := slices.BinarySearch(s.running, id)
	return id < s.next && !running
}

// Includes reports whether s sees all that other does.
func (s Snapshot) Includes(other Snapshot) bool {
	return other.next <= s.next && !slices.ContainsFunc(s.running, other.sees)
}

// A Commit identifies a committed transaction.
type Commit struct {
	XID uint32
	End LSN
}

// A Point is what the database showed at one moment: a snapshot, and the end of
// the log just after it was taken.
type Point struct {
	Snapshot Snapshot
	LSN      LSN
}

// Includes reports whether the transaction was visible at p. The position rules
// out later ones, so the answer holds however often ids have wrapped since.
func (p Point) Includes(c Commit) bool {
	return c.End <= p.LSN && p.Snapshot.sees(p.Snapshot.widen(c.XID))
}

// PointColumns selects a snapshot and a position. It is the one at which the
// log is written, since an asynchronous commit is visible before it is flushed.
const PointColumns = `pg_current_snapshot()::text, (pg_current_wal_insert_lsn() - '0/0')::int8`

// CurrentPoint returns what conn sees.
func CurrentPoint(ctx context.Context, conn *pgx.Conn) (p Point, err error) {
	var snapshot string
	if err := conn.QueryRow(ctx, "SELECT "+PointColumns).Scan(&snapshot, (*uint64)(&p.LSN)); err != nil {
		return p, err
	}
	p.Snapshot, err = ParseSnapshot(snapshot)
	return p, err
}
