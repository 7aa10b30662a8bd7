package redis

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// A row goes through the versions 0, 1, 2 and so on. It is absent at each third,
// so it is inserted, updated and deleted again and again.
func exists(version int) bool { return version%3 != 0 }

// A row has one writer at a time.
type row struct {
	id                  int64
	committed, reported timeline

	mu    sync.Mutex
	begun int // the last version whose write has begun
}

func (r *row) begin() (version int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begun++
	return r.begun
}

func (r *row) latest() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.begun
}

// A timeline says when versions of a row became due.
type timeline struct {
	mu     sync.Mutex
	points []point
}

type point struct {
	version int
	at      time.Time
}

func (t *timeline) add(version int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.points = append(t.points, point{version, time.Now()})
}

// before returns the last version that was due before a time.
func (t *timeline) before(at time.Time) point {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range slices.Backward(t.points) {
		if p.at.Before(at) {
			return p
		}
	}
	return point{}
}

// check returns an error unless an answer is no older than due. It is 0 for "not found".
func (r *row) check(answer int, due point) error {
	nextAbsence := (due.version + 2) / 3 * 3
	if latest := r.latest(); answer > latest || answer == 0 && nextAbsence > latest || answer != 0 && answer < due.version {
		return fmt.Errorf("row %d: got version %d, but %d has been due for %v, and the latest is %d", r.id, answer, due.version, time.Since(due.at), latest)
	}
	return nil
}
