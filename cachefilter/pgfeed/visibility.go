package pgfeed

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A snapshot tells which committed transactions a query sees: those before
// next, apart from the running ones. Ids have 32 bits, as in the stream, and
// wrap around.
type snapshot struct {
	next    uint32
	running []uint32
}

// parseSnapshot reads "xmin:xmax:running,running".
func parseSnapshot(text string) (s snapshot, err error) {
	for i, field := range strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		switch {
		case err != nil:
			return s, fmt.Errorf("pgfeed: snapshot %q: %w", text, err)
		case i == 1:
			s.next = uint32(id)
		case i > 1:
			s.running = append(s.running, uint32(id))
		}
	}
	return s, nil
}

func (s snapshot) sees(xid uint32) bool {
	return int32(xid-s.next) < 0 && !slices.Contains(s.running, xid)
}

// includes reports whether s sees all that other does.
func (s snapshot) includes(other snapshot) bool {
	return int32(other.next-s.next) <= 0 && !slices.ContainsFunc(s.running, other.sees)
}

func (f *feed[K]) currentSnapshot(ctx context.Context) (snapshot, error) {
	text, err := ask[string](ctx, f, "SELECT pg_current_snapshot()::text")
	if err != nil {
		return snapshot{}, err
	}
	return parseSnapshot(text)
}

// awaitSnapshot returns the first new snapshot that is good enough. The wait is
// microseconds, unless a commit is waiting for a synchronous standby.
func (f *feed[K]) awaitSnapshot(ctx context.Context, enough func(snapshot) bool) (snapshot, error) {
	const firstPause, longestPause = 100 * time.Microsecond, 20 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if now, err := f.currentSnapshot(ctx); err != nil || enough(now) {
			return now, err
		}
		time.Sleep(pause)
	}
}
