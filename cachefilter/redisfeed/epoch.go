package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

const (
	// After a push of the log, the next one waits this long. Each push costs every
	// follower about 100 bytes beside its keys.
	pushInterval = 50 * time.Millisecond

	// An answer carries up to this much of the log that is not pushed yet. So one
	// follower's flood of barriers does not multiply the pushes to all.
	maxTail = 2 << 10

	// Followers pull a greater backlog at their own pace. Pushed, it could fill
	// their buffers in the server, which would then disconnect them.
	maxPush = pageSize

	maxBarriers     = 16 // at once, if the source allows them to overlap
	farewellTimeout = 500 * time.Millisecond
)

// An epoch serves one opened feed to followers.
type epoch struct {
	*topic
	id      uint64
	origin  uint64
	keyless bool
	history *history
	logGrew chan struct{}

	// Each kind of request has its own queue and goroutine, so that followers who
	// pull a snapshot do not hold up those who wait for a barrier or a repair.
	barrierAsks       *barrierAsks
	logAsks, pageAsks *requests

	subscribed atomic.Bool
	passed     atomic.Bool // a barrier, since the last beat

	pushing sync.Mutex // held while publishing, so that an answer does not overtake the log
	pushed  uint64
}

func newEpoch(t *topic, first *snapshot, keyless bool, origin uint64) *epoch {
	return &epoch{
		topic: t, id: newID(), origin: origin, keyless: keyless, history: newHistory(first), logGrew: make(chan struct{}, 1),
		barrierAsks: newBarrierAsks(), logAsks: newRequests(), pageAsks: newRequests(),
	}
}

// isCurrent reports whether a barrier has passed since its last call, and followers can be heard.
func (e *epoch) isCurrent() bool { return e.passed.Swap(false) && e.subscribed.Load() }

// serve runs until ctx ends, which fail does. follow must write the feed's changes to the log.
func (e *epoch) serve(ctx context.Context, fail func(error), barrier func(context.Context) error, concurrent bool, follow func() error) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { fail(fmt.Errorf("following changes: %w", follow())) })
	workers.Go(func() { e.runBarriers(ctx, fail, barrier, concurrent) })
	workers.Go(func() { e.keepListening(ctx, e.receive, e.toRelay(e.id)) })
	workers.Go(func() { e.pushLog(ctx) })
	workers.Go(func() { e.reply(ctx, e.logAsks, e.logFrom) })
	workers.Go(func() { e.reply(ctx, e.pageAsks, e.pageOf) })
	for tick := time.Tick(retention); await(ctx, tick); {
		e.history.compact()
	}

	// This only saves followers the wait for three missing beats.
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	_ = e.publish(farewell, e.packet(e.beats(), message{kind: beatEnded, epoch: e.id}))
}

func (e *epoch) receive(d delivery) {
	switch {
	case d.subscribed:
		e.subscribed.Store(true)
	case isForeign(d.err): // another relay's beat, in a rolling deploy
	case d.err != nil:
		e.subscribed.Store(false)
		e.warnings.warn("the relay cannot subscribe", d.err)
	case d.kind == askBarrier:
		e.barrierAsks.add(d.sender, d.number, time.Duration(min(d.slack, uint64(beatInterval.Milliseconds())))*time.Millisecond)
	case d.kind == askLog:
		e.logAsks.add(d.message)
	case d.kind == askPage:
		e.pageAsks.add(d.message)
	}
}

func isForeign(err error) bool {
	return errors.Is(err, errOtherKeyType) || errors.Is(err, errOtherVersion)
}

// runBarriers passes a barrier for each beat, and one after another for asks that
// cannot wait so long. ctx must be the very context at whose end changes stop
// being logged: a child of it would end a moment later.
func (e *epoch) runBarriers(ctx context.Context, fail func(error), barrier func(context.Context) error, concurrent bool) {
	slots := make(chan struct{}, 1)
	if concurrent {
		slots = make(chan struct{}, maxBarriers)
	}
	var running sync.WaitGroup
	defer running.Wait()
	pass := func() {
		defer func() { <-slots }()
		asks := e.barrierAsks.take() // first, so that the barrier begins after each of them
		if err := barrier(ctx); err != nil {
			fail(fmt.Errorf("checking the feed: %w", err))
		}
		if ctx.Err() == nil { // or else changes may have been left out of the log
			e.passed.Store(true)
			e.answer(ctx, asks)
		}
	}
	running.Go(func() {
		for await(ctx, e.barrierAsks.due.C) && send(ctx, slots, struct{}{}) {
			pass()
		}
	})
	for tick := time.Tick(beatInterval); ctx.Err() == nil && send(ctx, slots, struct{}{}); await(ctx, tick) {
		running.Go(pass)
	}
}

func (e *epoch) pushLog(ctx context.Context) {
	for ; await(ctx, e.logGrew); sleep(ctx, pushInterval) {
		e.pushing.Lock()
		e.tell(ctx, e.takeUnpushed()...)
		e.pushing.Unlock()
	}
}

// takeUnpushed returns what is new in the log, for all followers. The caller holds pushing.
func (e *epoch) takeUnpushed() (packets []packet) {
	for end := e.history.end(); e.pushed < end; {
		p, kept := e.history.read(e.pushed)
		if !kept || end-e.pushed > maxPush {
			e.pushed, p = end, nil // followers will see the gap
		}
		packets = append(packets, e.packet(e.logOf(e.id), message{kind: logPage, epoch: e.id, position: e.pushed, body: p}))
		e.pushed += uint64(len(p))
	}
	return packets
}

// answer tells followers, with the numbers of their asks, that a barrier has passed.
func (e *epoch) answer(ctx context.Context, asks map[uint64]uint64) {
	e.pushing.Lock()
	defer e.pushing.Unlock()
	var packets []packet
	end := e.history.end()
	tail, _ := e.history.read(e.pushed)
	if len(tail) > maxTail || e.pushed+uint64(len(tail)) < end {
		packets, tail = e.takeUnpushed(), nil
	}
	for follower, number := range asks {
		packets = append(packets, e.packet(e.toFollower(follower), message{kind: barrierPassed, epoch: e.id, number: number, position: e.pushed, body: tail}))
	}
	e.tell(ctx, packets...)
}

// tell publishes once. Followers ask again for what they miss.
func (e *epoch) tell(ctx context.Context, packets ...packet) {
	if err := e.publish(ctx, packets...); errors.Is(err, guard.ErrSetup) {
		e.warnings.warn("the relay cannot publish", err)
	}
}

func (e *epoch) reply(ctx context.Context, queue *requests, replyTo func(request message) message) {
	for await(ctx, queue.waiting) {
		for _, request := range queue.all() {
			m := replyTo(request)
			m.epoch = e.id
			e.tell(ctx, e.packet(e.toFollower(request.sender), m))
			queue.done(request)
			if ctx.Err() != nil {
				return
			}
		}
	}
}

func (e *epoch) logFrom(request message) message {
	p, kept := e.history.read(request.position)
	if !kept {
		return message{kind: gone}
	}
	return message{kind: logPage, position: request.position, body: p}
}

func (e *epoch) pageOf(request message) message {
	if e.keyless {
		return message{kind: noKeys, position: e.history.end()}
	}
	s := e.history.pull(request.position)
	if s == nil {
		return message{kind: gone}
	}
	m := message{kind: snapshotPage, number: request.number, position: s.position, pages: uint64(len(s.pages)), keys: uint64(s.keys)}
	if request.number < m.pages {
		m.body = s.pages[request.number]
	}
	return m
}
