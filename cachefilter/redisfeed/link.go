package redisfeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

const (
	inboxSize  = 64 // messages; a full inbox makes the server hold the rest
	outboxSize = 16 // a request that finds no room counts as lost

	// A follower says what it waits for once its relay has not been current for this long.
	troubleAfter = 5 * beatInterval
)

// A link is a follower's side of the talk with the relays. It hears their beats,
// sends requests to one of them, and repeats a request for a page until it is
// served. One goroutine at a time uses it.
type link struct {
	*topic
	id     uint64
	relays relays

	life          context.Context
	fail          context.CancelCauseFunc
	stopListening func()
	running       sync.WaitGroup
	inbox         chan delivery
	outbox        chan packet
	ticks         <-chan time.Time

	asked       uint64 // the number of the last ask for a barrier
	askedBefore uint64 // that of the last one which went to an earlier relay
	askedAt     time.Time

	wanted      message // the last request for a page
	wantedTicks int     // since then

	trouble, reported string
}

// An event is a reply from the follower's relay, or one of the other fields.
type event struct {
	message
	call   *barrierCall
	tick   bool
	askNow bool // earlier answers may be lost, or a new relay needs a safe point
}

func newLink(t *topic) *link {
	l := &link{
		topic: t, id: newID(), relays: relays{others: map[uint64]*peer{}},
		inbox: make(chan delivery, inboxSize), outbox: make(chan packet, outboxSize), ticks: time.Tick(beatInterval),
	}
	l.life, l.fail = context.WithCancelCause(context.Background())
	l.running.Go(l.sendOutbox)
	l.subscribe(l.toFollower(l.id))
	return l
}

func (l *link) close() {
	l.fail(nil)
	l.running.Wait()
}

func (l *link) subscribe(channels ...string) {
	ctx, stop := context.WithCancel(l.life)
	l.stopListening = stop
	l.running.Go(func() { l.keepListening(ctx, func(d delivery) { send(ctx, l.inbox, d) }, channels...) })
}

// listenToLog replaces the subscription with one that has the relay's log too.
func (l *link) listenToLog() {
	l.stopListening()
	l.subscribe(l.toFollower(l.id), l.logOf(l.relays.own))
}

func (l *link) sendOutbox() {
	for {
		select {
		case <-l.life.Done():
			return
		case p := <-l.outbox:
			packets := []packet{p}
			for len(l.outbox) > 0 {
				packets = append(packets, <-l.outbox)
			}
			if err := l.publish(l.life, packets...); err != nil {
				offer(l.inbox, delivery{err: err})
			}
		}
	}
}

func (l *link) send(m message) {
	m.sender = l.id
	offer(l.outbox, l.packet(l.toRelay(l.relays.own), m))
}

// join waits for a relay, and chooses it.
func (l *link) join(ctx context.Context) error {
	for !l.relays.choose() {
		if _, err := l.next(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// handOver moves to another relay if it is time to, and returns where to go on in its log.
func (l *link) handOver(applied uint64) (position uint64, ok bool) {
	if position, ok = l.relays.handOver(applied); ok {
		l.askedBefore, l.wanted = l.asked, message{}
		l.listenToLog()
	}
	return position, ok
}

// ask asks for a barrier, and returns its number.
func (l *link) ask(slack time.Duration) uint64 {
	l.asked, l.askedAt = l.asked+1, time.Now()
	l.send(message{kind: askBarrier, number: l.asked, slack: uint64(slack.Milliseconds())})
	return l.asked
}

// isAnswer reports whether an ask with this number went to the relay since the last handover.
func (l *link) isAnswer(number uint64) bool { return number > l.askedBefore && number <= l.asked }

// request asks for a page, and again at ticks until the next request. One with no kind asks for nothing.
func (l *link) request(m message) {
	l.wanted, l.wantedTicks = m, 0
	l.requestAgain()
}

func (l *link) requestAgain() {
	if l.wanted.kind != 0 {
		l.send(l.wanted)
	}
}

// repair keeps one request for the log under way while it has a gap at applied.
func (l *link) repair(applied uint64, hasGap bool) {
	if !hasGap {
		l.request(message{})
	} else if l.wanted.kind != askLog || l.wanted.position != applied {
		l.request(message{kind: askLog, position: applied})
	}
}

// next waits for an event, which may be an empty one.
func (l *link) next(ctx context.Context, calls <-chan barrierCall) (event, error) {
	defer l.reportWait(ctx)
	select {
	case <-ctx.Done():
		return event{}, ctx.Err()
	case call := <-calls:
		return event{call: &call}, nil
	case d := <-l.inbox:
		return l.handle(d)
	case <-l.ticks:
		// The first tick may come at once, and a page may be waiting in the inbox.
		if l.wantedTicks++; l.wantedTicks%2 == 0 && len(l.inbox) == 0 {
			l.requestAgain()
		}
		return event{tick: true}, nil
	}
}

func (l *link) handle(d delivery) (event, error) {
	switch {
	case d.subscribed:
		l.trouble = ""
		l.requestAgain()
		return event{askNow: true}, nil
	case isForeign(d.err):
		return event{}, l.relays.refused(fmt.Errorf("the relay has %w than this follower", d.err))
	case errors.Is(d.err, guard.ErrSetup):
		return event{}, d.err
	case d.err != nil:
		l.trouble = "Redis: " + d.err.Error()
	case d.kind == beatBadSetup:
		return event{}, l.relays.refused(fmt.Errorf("the relay's source says: %s", d.body))
	case d.kind == beatWaiting:
		l.trouble, l.relays.refusals = fmt.Sprintf("a relay of %q, which waits for %s", l.name, d.body), 0
	case d.kind == beatCurrent:
		return event{askNow: l.relays.hear(d.message, l.asked)}, nil
	case d.kind == beatEnded:
		l.relays.end(d.epoch)
	case d.epoch != l.relays.own: // from one that the follower has left
	case d.kind == gone:
		return event{}, errors.New("the follower is further behind than the relay remembers")
	default:
		return event{message: d.message}, nil
	}
	return event{}, nil
}

func (l *link) reportWait(ctx context.Context) {
	what := ""
	if time.Since(l.relays.heard) >= troubleAfter {
		what = cmp.Or(l.trouble, fmt.Sprintf("a relay of %q", l.name))
	} else {
		l.trouble = ""
	}
	if what != l.reported {
		l.reported = what
		guard.ReportWait(ctx, what)
	}
}
