package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// A queue of 4 MB holds about 800,000 integer keys, and is half of what a
	// default server lets wait for a subscriber.
	maxQueuedPages = 64

	closeTimeout = time.Second
)

// A reporter sends the keys that one cache has written, and tries until the
// server has taken them. Writers only add to its queue.
type reporter[K comparable] struct {
	*topic
	id      uint64
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	keys     *codec[K]
	queue    pages
	all      bool          // the queue says that any value may have changed, so it needs no more
	reported uint64        // calls of Report
	sent     uint64        // those that the server has taken
	failure  error         // of the last attempt to send
	changed  chan struct{} // closed and replaced after each attempt
}

func newReporter[K comparable](t *topic) *reporter[K] {
	ctx, stop := context.WithCancel(context.Background())
	r := &reporter[K]{topic: t, id: newID(), wake: make(chan struct{}, 1), stop: stop, keys: codecOf[K](), changed: make(chan struct{})}
	r.running.Go(func() { r.run(ctx) })
	return r
}

func (r *reporter[K]) Report(keys []K) {
	if err := r.enqueue(keys); err != nil {
		r.warnings.warn("telling the other caches to drop every value", err)
	}
	offer(r.wake, struct{}{})
}

// enqueue returns the reason if it has to put "all" in place of the keys.
func (r *reporter[K]) enqueue(keys []K) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reported++
	if r.all {
		return nil
	}
	for _, key := range keys {
		encoded, err := r.keys.encode(key)
		if err == nil && len(r.queue) > maxQueuedPages {
			err = errors.New("too many keys wait to be reported")
		}
		if err != nil {
			r.queue, r.all = pages{page{}.with(opAll, nil)}, true
			return err
		}
		r.queue.add(opUpdate, encoded)
	}
	return nil
}

func (r *reporter[K]) take() (_ pages, reported uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch := r.queue
	r.queue, r.all = nil, false
	return batch, r.reported
}

func (r *reporter[K]) run(ctx context.Context) {
	for await(ctx, r.wake) {
		batch, reported := r.take()
		for retry := (backoff{limit: maxBusPause}); len(batch) > 0; {
			err := r.publishAtPrimary(ctx, r.packet(r.reports(), message{kind: report, sender: r.id, body: batch[0]}))
			if err == nil {
				batch = batch[1:]
				continue
			}
			if ctx.Err() != nil {
				return
			}
			r.warnings.warn("a report is delayed, so other caches may serve old values", err)
			r.record(0, err)
			retry.wait(ctx)
		}
		r.record(reported, nil)
	}
}

func (r *reporter[K]) record(sent uint64, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent, r.failure = max(r.sent, sent), failure
	close(r.changed)
	r.changed = make(chan struct{})
}

// flush waits until the server has taken all that was reported before the call.
// Without persist, it gives up when an attempt fails.
func (r *reporter[K]) flush(ctx context.Context, persist bool) error {
	r.mu.Lock()
	wanted := r.reported
	r.mu.Unlock()
	for waited := false; ; waited = true {
		r.mu.Lock()
		sent, failure, changed := r.sent, r.failure, r.changed
		r.mu.Unlock()
		switch {
		case sent >= wanted:
			return nil
		case waited && failure != nil && !persist:
			return failure
		case !await(ctx, changed):
			return fmt.Errorf("sending reports: %w", errors.Join(context.Cause(ctx), failure))
		}
	}
}

func (r *reporter[K]) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := r.flush(ctx, true); err != nil {
		r.warnings.warn("reports were lost at Close, so other caches may serve old values until their TTL", err)
	}
	r.stop()
	r.running.Wait()
}
