package redisfeed

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A script plays two relays to one follower, for orders of messages that chance seldom finds.
type script struct {
	t       *testing.T
	f       *follower[string]
	applied []guard.Change[string]
}

const epochA, epochB = 1, 2

// withScript starts a follower at position 0 of A, with a safe point at 100 of B.
func withScript(t *testing.T, test func(*script)) {
	inBubble(t, func(t *testing.T) {
		topic, _ := connect[string](t, newNetwork(t))
		s := &script{t: t, f: &follower[string]{link: newLink(topic), keys: codecOf[string](), calls: make(chan barrierCall)}}
		defer s.f.Close()
		s.f.link.relays.own = epochA
		go s.f.Follow(t.Context(), func(c guard.Change[string]) { s.applied = append(s.applied, c) }) //nolint:errcheck // it ends with the test
		s.say(message{kind: beatCurrent, epoch: epochB, position: 100})
		s.say(message{kind: barrierPassed, epoch: epochA, number: s.f.link.asked})
		test(s)
	})
}

func (s *script) say(m message) {
	s.f.link.inbox <- delivery{message: m}
	synctest.Wait()
}

func (s *script) moveTo(epoch uint64) {
	for range beatsToHandOver {
		s.say(message{kind: beatCurrent, epoch: epoch, position: 100})
	}
	if s.f.link.relays.own != epoch {
		s.t.Fatal("the follower did not hand over")
	}
}

var deleteOfX = page{}.with(opDelete, appendSized(nil, "x"))

func TestLatePageOfAnEarlierRelayIsIgnored(t *testing.T) {
	withScript(t, func(s *script) {
		s.moveTo(epochB)
		if s.say(message{kind: logPage, epoch: epochA, position: 100, body: deleteOfX}); len(s.applied) > 0 {
			s.t.Errorf("applied %v", s.applied)
		}
	})
}

func TestAnswerOfAnEarlierRelayPassesNoBarrier(t *testing.T) {
	withScript(t, func(s *script) {
		passed := false
		go func() { passed = s.f.Barrier(context.Background()) == nil }()
		synctest.Wait()
		s.say(message{kind: barrierPassed, epoch: epochA, number: s.f.link.asked, position: 50}) // which the follower never reaches
		if s.moveTo(epochB); passed {
			s.t.Error("a position in one log was compared with one in another")
		}
		if s.say(message{kind: barrierPassed, epoch: epochB, number: s.f.link.asked, position: 100}); !passed {
			s.t.Error("the new relay's answer did not end the call")
		}
	})
}

func TestOldAnswerDoesNotEndTheReplayAfterAReturn(t *testing.T) {
	withScript(t, func(s *script) {
		old := message{kind: barrierPassed, epoch: epochA, number: s.f.link.asked}
		s.moveTo(epochB)
		s.moveTo(epochA)
		s.say(old)
		s.say(message{kind: logPage, epoch: epochA, body: deleteOfX}) // which B may have given too
		if want := []guard.Change[string]{{Updated: []string{"x"}}}; !reflect.DeepEqual(s.applied, want) {
			s.t.Errorf("applied %v, want %v", s.applied, want)
		}
	})
}
