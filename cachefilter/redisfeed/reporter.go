package redisfeed

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// A queue of 4 MB holds about 800,000 integer keys, and is half of what a
	// default server lets wait for a subscriber.
	maxQueuedPages = 64

	closeTimeout = time.Second
	lostAtClose  = "reports were lost at Close, so other caches may serve old values until their TTL"
)

// A reporter sends the keys that one cache has written, and tries until the
// server has taken them. Writers only add to its queue.
type reporter[K comparable] struct {
	*topic
	id       uint64
	wake     chan struct{}
	failures chan error // of sending, for a barrier that waits
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	keys   *codec[K]
	queue  batch
	closed bool // the last batch has been taken
}

// A batch is what waits to be sent, and what is to happen after that.
type batch struct {
	pages pages
	all   bool   // pages say that any value may have changed, so they need no more
	echo  uint64 // a barrier's number, or 0
	close bool
}

func newReporter[K comparable](t *topic) *reporter[K] {
	ctx, stop := context.WithCancel(context.Background())
	r := &reporter[K]{topic: t, id: newID(), wake: make(chan struct{}, 1), failures: make(chan error, 1), stop: stop, keys: codecOf[K]()}
	r.running.Go(func() { r.run(ctx) })
	return r
}

// enqueue changes the queue under its lock.
func (r *reporter[K]) enqueue(change func(*batch)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.queue)
	offer(r.wake, struct{}{})
}

func (r *reporter[K]) take() batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.queue
	r.queue, r.closed = batch{}, taken.close
	return taken
}

func (r *reporter[K]) Report(keys []K) {
	var err error
	var late bool
	r.enqueue(func(b *batch) {
		late = r.closed
		for i := 0; i < len(keys) && !b.all && !late; i++ {
			var encoded []byte
			if encoded, err = r.keys.encode(keys[i]); len(b.pages) > maxQueuedPages {
				err = errors.New("too many keys wait to be reported")
			}
			if b.all = err != nil; b.all {
				b.pages = pages{page{}.with(opAll, nil)}
			} else {
				b.pages.add(opUpdate, encoded)
			}
		}
	})
	if late {
		r.warnings.warn(lostAtClose, errors.New("a write ended after its cache was closed"))
	} else if err != nil {
		r.warnings.warn("telling the other caches to drop every value", err)
	}
}

func (r *reporter[K]) run(ctx context.Context) {
	for b := (batch{}); !b.close; {
		<-r.wake
		b = r.take()
		for _, p := range b.pages {
			if err := r.insist(ctx, message{kind: report, body: p}); err != nil {
				r.warnings.warn(lostAtClose, err)
				return
			}
		}
		if b.echo != 0 && !b.close {
			_ = r.send(ctx, r.echoesOf(r.id), message{kind: echo, number: b.echo}) // its barrier hears of a failure
		}
	}
}

// insist sends a report until the server takes it, or ctx ends.
func (r *reporter[K]) insist(ctx context.Context, m message) error {
	for retry := (backoff{limit: maxBusPause}); ; retry.wait(ctx) {
		err := r.send(ctx, r.reports(), m)
		if err == nil || ctx.Err() != nil {
			return err
		}
		r.warnings.warn("a report is delayed, so other caches may serve old values", err)
	}
}

func (r *reporter[K]) send(ctx context.Context, channel string, m message) error {
	m.sender = r.id
	err := r.publishAtPrimary(ctx, r.packet(channel, m))
	if err != nil {
		offer(r.failures, err)
	}
	return err
}

func (r *reporter[K]) Close() {
	defer r.stop()
	defer time.AfterFunc(closeTimeout, r.stop).Stop()
	r.enqueue(func(b *batch) { b.close = true })
	r.running.Wait()
}
