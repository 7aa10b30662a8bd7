package redisfeed

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A follower judges its relay by the beats of others, and not by a clock. So when
// it hears nobody, because Redis or the follower itself is in trouble, it waits.
const (
	beatsToJoin     = 2  // by then it has heard every relay
	beatsToHandOver = 3  // of another relay, with none of its own
	beatsToRefuse   = 5  // of relays that cannot serve a new follower, with none that may
	beatsToGiveUp   = 10 // more than either, since starting over empties the cache
)

// relays is what a follower has learned from beats. Relays are named by their epochs.
type relays struct {
	own      uint64 // 0 until one is chosen
	origin   uint64
	heard    time.Time // own's last current beat
	ended    bool      // own has said so
	others   map[uint64]*peer
	refusals int // beats of relays that cannot serve this follower, since the last of one that may
}

// A peer is a relay that the follower might go on with.
type peer struct {
	origin uint64
	heard  time.Time
	beats  int // since own's last

	// The follower has applied every change in the peer's log up to safe.
	safe   uint64
	isSafe bool

	// next becomes safe when the barrier with number nextAsk has passed. That
	// is asked for after the peer has logged up to next, and so covers it.
	next, nextAsk uint64
}

// hear notes a current beat that came after the ask with the given number, and
// reports whether it is a new relay's.
func (r *relays) hear(beat message, asked uint64) (isNew bool) {
	r.refusals = 0
	if beat.epoch == r.own {
		r.restartCount()
		return false
	}
	p := r.others[beat.epoch]
	if isNew = p == nil; isNew {
		maps.DeleteFunc(r.others, func(_ uint64, p *peer) bool { return time.Since(p.heard) > retention })
		p = &peer{origin: beat.origin}
		r.others[beat.epoch] = p
	}
	p.heard, p.beats = time.Now(), p.beats+1
	if p.nextAsk == 0 || p.nextAsk > asked { // or else that barrier is under way, and may take many beats
		p.next, p.nextAsk = beat.position, asked+1
	}
	return isNew
}

func (r *relays) restartCount() {
	r.heard = time.Now()
	for _, p := range r.others {
		p.beats = 0
	}
}

// passed is told that every barrier up to a number has passed.
func (r *relays) passed(number uint64) {
	for _, p := range r.others {
		if p.nextAsk != 0 && p.nextAsk <= number {
			p.safe, p.isSafe, p.nextAsk = max(p.safe, p.next), true, 0
		}
	}
}

func (r *relays) end(epoch uint64) {
	r.ended = r.ended || r.own != 0 && epoch == r.own
	delete(r.others, epoch)
}

// refused notes the beat of a relay that cannot serve this follower. It returns
// an error once it is clear that no other can.
func (r *relays) refused(why error) error {
	if r.refusals++; r.refusals < beatsToRefuse || r.own != 0 && r.refusals < beatsToGiveUp {
		return nil
	}
	return fmt.Errorf("%w: %w", guard.ErrSetup, why)
}

// choose picks the first relay, if there is one.
func (r *relays) choose() bool {
	for epoch, p := range r.others {
		if p.beats >= beatsToJoin {
			r.adopt(epoch)
			return true
		}
	}
	return false
}

func (r *relays) adopt(epoch uint64) {
	r.own, r.origin, r.ended = epoch, r.others[epoch].origin, false
	delete(r.others, epoch)
	r.restartCount()
}

// handOver leaves a relay that has stopped for one with a safe point, and returns
// that point. Logs of different origins may disagree on what was committed.
func (r *relays) handOver(applied uint64) (safe uint64, ok bool) {
	var best *peer
	var epoch uint64
	for e, p := range r.others {
		if p.isSafe && p.origin == r.origin && (r.ended || p.beats >= beatsToHandOver) && (best == nil || p.heard.After(best.heard)) {
			best, epoch = p, e
		}
	}
	if best == nil {
		return 0, false
	}
	if !r.ended {
		r.others[r.own] = &peer{origin: r.origin, heard: r.heard, safe: applied, isSafe: true}
	}
	r.adopt(epoch)
	return best.safe, true
}

// lost returns an error if the follower must start over, unless it can hand over.
func (r *relays) lost() error {
	if r.ended {
		return errors.New("the relay's feed has ended, and no other relay can continue it")
	}
	for _, p := range r.others {
		if p.beats >= beatsToGiveUp {
			return errors.New("the relay is silent, and no other relay can continue its feed")
		}
	}
	return nil
}
