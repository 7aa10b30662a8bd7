package wal

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// MaxBacklog bounds the memory for a subscription's arriving and queued
// transactions. Beyond it a new scan is cheaper than following.
const MaxBacklog = 64 << 20

var errBacklog = fmt.Errorf("more than %d MiB of changed keys are waiting: a transaction is very large, or the cache is slow", MaxBacklog>>20)

// A Binding says where a table keeps a subscriber's key.
type Binding struct {
	Relations map[uint32]bool // the table and all that hold its rows
	Ancestors []uint32        // the tables that it is a partition of
	Columns   []string        // with none, any change may concern any key
	Ignored   []string        // columns whose updates change no value
	Dependent bool            // its rows are part of a value, and do not make a key exist
}

func (b Binding) covers(relation uint32) bool {
	return b.Relations[relation] || slices.Contains(b.Ancestors, relation)
}

// A Subscription is a queue of committed transactions for one consumer. The
// stream never waits for it.
type Subscription struct {
	bindings []Binding
	backlog  atomic.Int64 // bytes

	mu    sync.Mutex
	queue []*Transaction // the first may be in the consumer's hands
	count uint64         // of all that were ever queued

	queued, done Watermark[uint64]
}

func (s *Subscription) concerns(relations map[uint32]bool) bool {
	for relation := range relations {
		if slices.ContainsFunc(s.bindings, func(b Binding) bool { return b.covers(relation) }) {
			return true
		}
	}
	return false
}

// begin returns a transaction that counts towards the backlog until discard.
func (s *Subscription) begin() *Transaction {
	t := new(Transaction)
	s.backlog.Add(int64(t.size()))
	return t
}

func (s *Subscription) discard(t *Transaction) { s.backlog.Add(-int64(t.size())) }

func (s *Subscription) add(t *Transaction, op Op, key Key) {
	if t.Err != nil {
		return
	}
	before := t.size()
	t.add(op, key)
	if grown := t.size() - before; grown > 0 && s.backlog.Add(int64(grown)) > MaxBacklog {
		s.spoil(t, errBacklog)
	}
}

// spoil gives up on t. That costs nothing if the scan saw it.
func (s *Subscription) spoil(t *Transaction, why error) {
	before := t.size()
	t.Err, t.rows = why, nil
	s.backlog.Add(int64(t.size() - before))
}

// NoticeAll queues word that any value may have changed.
func (s *Subscription) NoticeAll() {
	t := s.begin()
	t.All = true
	s.push(t)
}

func (s *Subscription) push(t *Transaction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.queue); n > 0 && s.queue[n-1].IsNotice() && s.queue[n-1].Err != nil {
		s.discard(t) // the consumer will not get this far
		return
	}
	if s.backlog.Load() > MaxBacklog {
		s.spoil(t, errBacklog)
		t.Commit = Commit{}
	}
	s.count++
	t.number = s.count
	s.queue = append(s.queue, t)
	s.queued.Raise(s.count)
}

// Next waits for the first transaction, which stays first until Done.
func (s *Subscription) Next(ctx context.Context) (*Transaction, error) {
	if err := s.queued.Wait(ctx, s.done.Level()+1); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue[0], nil
}

// Done removes the first transaction.
func (s *Subscription) Done() {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.queue[0]
	s.queue[0], s.queue = nil, s.queue[1:]
	s.discard(t)
	s.done.Raise(t.number)
}

// Due finds the last queued transaction that is a notice, ends within flushed, or is
// visible at p. It returns its number for WaitDone, and whether one that is not
// visible at p is in the way.
func (s *Subscription) Due(p Point, flushed LSN) (number uint64, blocked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Only the latest commits can be on their way to visibility. Looking at no
	// more keeps a barrier cheap behind a long queue.
	const recent = 64
	for i, t := range slices.Backward(s.queue) {
		if t.End <= flushed || p.Includes(t.Commit) {
			return t.number, slices.ContainsFunc(s.queue[max(i-recent, 0):i+1], func(t *Transaction) bool {
				return !t.IsNotice() && !p.Includes(t.Commit)
			})
		}
	}
	return 0, false
}

// WaitDone waits until the consumer is done with the numbered transaction.
func (s *Subscription) WaitDone(ctx context.Context, number uint64) error {
	return s.done.Wait(ctx, number)
}
