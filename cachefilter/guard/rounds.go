package guard

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// A caller waits a twentieth of MaxLag for a barrier, within these bounds, and
// then asks the store. Less would turn each hiccup into a burst of queries.
const (
	patiencePerMaxLag = 20
	minPatience       = 50 * time.Millisecond
	maxPatience       = 250 * time.Millisecond
)

// rounds decides how each caller of Confirm gets certainty. One query is cheaper
// than a barrier, so a caller who is alone asks the store. Those who come while
// it does, or while a round is under way, form the next round.
type rounds struct {
	patience       time.Duration
	requestBarrier func()
	loneDone       func() // made once, so that a lone caller allocates nothing

	mu      sync.Mutex
	prompt  bool   // barriers run, and pass within patience
	lone    bool   // a lone caller is asking the store
	sharing bool   // a round is under way, or its callers are being woken
	next    *round // the callers whose barrier has not begun
}

// A round is the callers who wait for one barrier.
type round struct {
	size    int // under rounds.mu
	waiting sync.WaitGroup
	timeout *time.Timer

	once    sync.Once
	current bool // set before over is closed
	over    chan struct{}
}

func newRounds(maxLag time.Duration, requestBarrier func()) *rounds {
	q := &rounds{patience: min(max(maxLag/patiencePerMaxLag, minPatience), maxPatience), requestBarrier: requestBarrier}
	q.loneDone = func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.lone = false
	}
	return q
}

func (q *rounds) confirm(ctx context.Context) (current bool, done func()) {
	r, done := q.join()
	if r == nil {
		return false, done
	}
	defer r.waiting.Done()

	// A slow feed must leave the caller time to ask the store.
	var halfTime <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		if half := time.Until(deadline) / 2; half < q.patience {
			halfTime = time.After(half)
		}
	}
	select {
	case <-r.over:
		return r.current, done
	case <-halfTime:
	case <-ctx.Done():
	}
	return false, done
}

// join returns the round to wait for, or nil if the caller is to ask the store.
func (q *rounds) join() (r *round, done func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case !q.prompt:
		q.requestBarrier() // to learn when they are prompt again
		return nil, nothing
	case q.next != nil:
	case !q.lone && !q.sharing:
		q.lone = true
		return nil, q.loneDone
	default:
		r := &round{over: make(chan struct{})}
		r.timeout = time.AfterFunc(q.patience, func() { q.suspend(); r.end(false) })
		q.next = r
		q.requestBarrier()
	}
	q.next.size++
	q.next.waiting.Add(1)
	return q.next, nothing
}

func (r *round) end(current bool) {
	r.once.Do(func() {
		r.current = current
		close(r.over)
	})
}

// share passes a barrier for the callers who are waiting, if any.
func (q *rounds) share(barrier func() (passed bool)) {
	r := q.begin()
	passed := barrier()
	if r == nil {
		return
	}
	r.timeout.Stop()
	if r.size == 1 {
		q.setSharing(false) // first, or a caller who is alone would never be taken for it
		r.end(passed)
		return
	}
	// Those who come straight back with another key should make the next round.
	// Otherwise callers split into two groups that take turns, at twice the cost.
	r.end(passed)
	r.waiting.Wait()
	runtime.Gosched()
	q.setSharing(false)
}

// begin closes the next round to newcomers, and returns it.
func (q *rounds) begin() *round {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.next
	q.next, q.sharing = nil, r != nil
	return r
}

func (q *rounds) setSharing(sharing bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sharing = sharing
}

// suspend sends callers to the store, those of the next round too.
func (q *rounds) suspend() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next != nil {
		q.next.timeout.Stop()
		q.next.end(false)
	}
	q.prompt, q.next = false, nil
}

// resumeIfPrompt is told how long a barrier took. A caller may have to wait for
// two: the one under way, and its own.
func (q *rounds) resumeIfPrompt(took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.prompt = q.prompt || 2*took < q.patience
}
