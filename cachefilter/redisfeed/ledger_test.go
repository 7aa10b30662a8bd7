package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// Few keys, so that many rows share one. They are long, so that they fill several pages.
var ledgerKeys = func() (keys []string) {
	for i := range 64 {
		keys = append(keys, fmt.Sprint(i, strings.Repeat(".", 20*i)))
	}
	return keys
}()

// A ledger is a store that remembers every transaction. They are numbered from 1.
type ledger struct {
	mu      sync.Mutex
	changes []guard.Change[string]
	rows    map[string][]int // the transactions that inserted the living rows, oldest first
	changed map[string]int   // the last transaction that touched a key
}

func newLedger() *ledger { return &ledger{rows: map[string][]int{}, changed: map[string]int{}} }

// commit inserts, updates and deletes some rows.
func (l *ledger) commit(rng *rand.Rand, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	number := len(l.changes) + 1
	c := guard.Change[string]{All: rng.IntN(200) == 0}
	for range size {
		key := ledgerKeys[rng.IntN(len(ledgerKeys))]
		switch rows := l.rows[key]; {
		case rng.IntN(4) == 0:
			c.Updated = append(c.Updated, key)
		case rng.IntN(12) < len(rows):
			c.Deleted, l.rows[key] = append(c.Deleted, key), rows[1:]
		default:
			c.Inserted, l.rows[key] = append(c.Inserted, key), append(rows, number)
		}
		l.changed[key] = number
	}
	for _, key := range ledgerKeys {
		if c.All {
			l.changed[key] = number
		}
	}
	l.changes = append(l.changes, c)
}

// commitOnly logs a change without making it. It counts as one of the first key.
func (l *ledger) commitOnly(c guard.Change[string]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes = append(l.changes, c)
	l.changed[ledgerKeys[0]] = len(l.changes)
}

func (l *ledger) state() (committed int, rows map[string][]int, changed map[string]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.changes), maps.Clone(l.rows), maps.Clone(l.changed)
}

// A ledgerSource is one relay's view of a ledger. Its feeds poll, so each is
// behind by its own amount.
type ledgerSource struct {
	*ledger
	poll    time.Duration
	hints   *guard.Hints // with nil, its feeds have no such method
	keyless bool

	stalled, broken  atomic.Bool
	opened, barriers atomic.Int64
}

type ledgerFeed struct {
	source   *ledgerSource
	snapshot map[string][]int
	applied  atomic.Int64
	inside   atomic.Int64 // calls of Barrier
}

type hintedFeed struct{ *ledgerFeed }

func (f hintedFeed) Hints() guard.Hints { return *f.source.hints }

func (s *ledgerSource) Open(context.Context) (guard.Feed[string], error) {
	s.opened.Add(1)
	committed, rows, _ := s.state()
	f := &ledgerFeed{source: s, snapshot: rows}
	if f.applied.Store(int64(committed)); s.hints != nil {
		return hintedFeed{f}, nil
	}
	return f, nil
}

func (f *ledgerFeed) Keys(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if f.source.keyless {
			yield("", guard.ErrNoKeys)
			return
		}
		for key, rows := range f.snapshot {
			for range rows {
				if !yield(key, nil) {
					return
				}
			}
		}
	}
}

func (f *ledgerFeed) Follow(ctx context.Context, apply func(guard.Change[string])) error {
	for s := f.source; ctx.Err() == nil; sleep(ctx, s.poll) {
		if s.broken.Swap(false) {
			return errors.New("the feed broke")
		}
		s.mu.Lock()
		due := s.changes[f.applied.Load():]
		s.mu.Unlock()
		for i := 0; i < len(due) && !s.stalled.Load(); i++ {
			apply(due[i])
			f.applied.Add(1)
		}
	}
	return ctx.Err()
}

func (f *ledgerFeed) Barrier(ctx context.Context) error {
	defer f.inside.Add(-1)
	if f.inside.Add(1) > 1 && (f.source.hints == nil || !f.source.hints.ConcurrentBarriers) {
		panic("calls of Barrier overlap")
	}
	f.source.barriers.Add(1)
	committed, _, _ := f.source.state()
	for sleep(ctx, 3*time.Millisecond); ctx.Err() == nil && (f.source.stalled.Load() || f.applied.Load() < int64(committed)); {
		sleep(ctx, f.source.poll/2)
	}
	return ctx.Err()
}

func (f *ledgerFeed) Close() {}

// A judge reads a follower's feeds as a guard does. In place of a filter and a
// cache it keeps exact counts and versions, and checks them against the ledger.
type judge struct {
	t      *testing.T
	ledger *ledger
	port   *port
	slow   time.Duration // for each key of a snapshot

	mu       sync.Mutex
	copies   map[string]int // nil without keys
	loaded   map[string]int // the transactions that were committed when a key was last dropped
	covered  int            // those committed before the last barrier that passed
	passedAt time.Time      // when that barrier began
	feeds    int
	failure  error
}

func (j *judge) run(ctx context.Context, source guard.Source[string]) {
	for ; ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
		err := j.readFeed(ctx, source)
		j.locked(func() { j.failure = err })
	}
}

func (j *judge) locked(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

func (j *judge) readFeed(ctx context.Context, source guard.Source[string]) error {
	feed, err := source.Open(ctx)
	if err != nil {
		return err
	}
	defer feed.Close()
	j.locked(func() { j.feeds, j.covered, j.loaded = j.feeds+1, 0, map[string]int{}; j.drop(ledgerKeys) })
	copies := map[string]int{}
	for key, err := range feed.Keys(ctx) {
		if errors.Is(err, guard.ErrNoKeys) {
			copies = nil
			break
		} else if err != nil {
			return err
		}
		copies[key]++
		sleep(ctx, j.slow)
	}
	j.locked(func() { j.copies = copies })

	var barriers sync.WaitGroup
	defer barriers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, pause := range []time.Duration{37 * time.Millisecond, 400 * time.Millisecond} {
		barriers.Go(func() {
			for ; ctx.Err() == nil; sleep(ctx, pause) {
				j.barrier(ctx, feed)
			}
		})
	}
	return feed.Follow(ctx, j.apply)
}

func (j *judge) drop(keys []string) {
	j.ledger.mu.Lock()
	defer j.ledger.mu.Unlock()
	for _, key := range keys {
		j.loaded[key] = len(j.ledger.changes)
	}
}

func (j *judge) apply(c guard.Change[string]) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.drop(slices.Concat(c.Inserted, c.Updated, c.Deleted)); c.All {
		j.drop(ledgerKeys)
	}
	if j.copies == nil {
		return
	}
	for _, key := range c.Inserted {
		j.copies[key]++
	}
	for _, key := range c.Deleted {
		if j.copies[key]--; j.copies[key] < 0 {
			j.t.Errorf("key %.3q was deleted more often than it was inserted", key)
		}
	}
}

func (j *judge) barrier(ctx context.Context, feed guard.Feed[string]) {
	began := time.Now()
	committed, _, changed := j.ledger.state()
	if feed.Barrier(ctx) != nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if began.After(j.passedAt) {
		j.covered, j.passedAt = committed, began
	}
	_, rows, _ := j.ledger.state()
	for _, key := range ledgerKeys {
		if j.loaded[key] < changed[key] {
			j.t.Errorf("key %.3q was last dropped after transaction %d, but a barrier covered its change in %d", key, j.loaded[key], changed[key])
		}
		if living, _ := slices.BinarySearch(rows[key], j.covered+1); j.copies != nil && j.copies[key] < living {
			j.t.Errorf("key %.3q has %d copies after a barrier, want at least %d", key, j.copies[key], living)
		}
	}
}

// surplus returns how many more copies the judge has than the ledger has rows.
func (j *judge) surplus() (n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, rows, _ := j.ledger.state()
	for _, key := range ledgerKeys {
		n += j.copies[key] - len(rows[key])
	}
	return n
}
