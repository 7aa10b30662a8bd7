package redisfeed

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// maxFollowers bounds what waits in each queue. A request beyond it counts as lost.
const maxFollowers = 1 << 17

// barrierAsks are the asks for which no barrier has begun.
type barrierAsks struct {
	due *time.Timer // fires when one of them cannot wait for the next beat

	mu      sync.Mutex
	highest map[uint64]uint64 // by follower; an answer to it covers the earlier ones
	dueAt   time.Time
}

func newBarrierAsks() *barrierAsks {
	a := &barrierAsks{due: time.NewTimer(time.Hour), highest: map[uint64]uint64{}}
	a.due.Stop()
	return a
}

func (a *barrierAsks) add(follower, number uint64, slack time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.highest) < maxFollowers {
		a.highest[follower] = max(a.highest[follower], number)
	}
	if at := time.Now().Add(slack); slack < beatInterval && (a.dueAt.IsZero() || at.Before(a.dueAt)) {
		a.dueAt = at
		a.due.Reset(slack)
	}
}

func (a *barrierAsks) take() map[uint64]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	taken := a.highest
	a.highest, a.dueAt = map[uint64]uint64{}, time.Time{}
	a.due.Stop()
	return taken
}

// requests holds the latest request of each follower for a page. So each gets
// one page in its turn, however often it asks while it waits.
type requests struct {
	waiting chan struct{}

	mu     sync.Mutex
	latest map[uint64]message // by follower
}

func newRequests() *requests {
	return &requests{waiting: make(chan struct{}, 1), latest: map[uint64]message{}}
}

func (q *requests) add(request message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if request.body = nil; len(q.latest) < maxFollowers {
		q.latest[request.sender] = request
	}
	offer(q.waiting, struct{}{})
}

func (q *requests) all() []message {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Values(q.latest))
}

// done removes a request and its repeats, but not the follower's next one.
func (q *requests) done(request message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if latest := q.latest[request.sender]; latest.number == request.number && latest.position == request.position {
		delete(q.latest, request.sender)
	}
}
