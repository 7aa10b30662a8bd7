package wal

import (
	"errors"
	"testing"
)

func TestAStuckConsumerHoldsBoundedMemoryAndThenFails(t *testing.T) {
	s := new(Subscription)
	commits := 2 * MaxBacklog / new(Transaction).size()
	for i := range commits {
		next := s.begin()
		next.Commit = Commit{uint32(i), LSN(i + 1)}
		s.push(next)
	}
	if len(s.queue) > commits/2+1 {
		t.Errorf("%d of %d transactions are queued", len(s.queue), commits)
	}
	// No scan can have seen a notice, so the consumer cannot skip it.
	if last := s.queue[len(s.queue)-1]; !errors.Is(last.Err, errBacklog) || !last.IsNotice() {
		t.Errorf("the queue ends with %+v", last)
	}
	if due, _ := s.Due(Point{}, 0); due != uint64(len(s.queue)) {
		t.Errorf("a barrier would wait for %d of %d", due, len(s.queue))
	}
}

func TestALargeTransactionHoldsBoundedMemory(t *testing.T) {
	s, key := new(Subscription), Key{make([]byte, 1<<20)}
	large := s.begin()
	for range 2 * MaxBacklog / len(key[0]) {
		if s.add(large, Insert, key); large.size() > MaxBacklog {
			t.Fatalf("it holds %d MiB", large.size()>>20)
		}
	}
	if !errors.Is(large.Err, errBacklog) {
		t.Errorf("its error is %v", large.Err)
	}
}
