package redisfeed

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A listener is a guard that notes what it is told to drop.
type listener[K comparable] struct {
	*guard.Guard[K]
	t *testing.T

	mu     sync.Mutex
	keys   []K
	resets int
}

// newListener returns one that is ready, and has been told nothing since.
func newListener[K comparable](t *testing.T, source guard.Source[K]) *listener[K] {
	t.Helper()
	l := &listener[K]{t: t}
	var err error
	l.Guard, err = guard.New(guard.Config[K]{
		Source: source, Logger: quiet,
		OnChange: func(keys []K) { l.mu.Lock(); defer l.mu.Unlock(); l.keys = append(l.keys, keys...) },
		OnReset:  func() { l.mu.Lock(); defer l.mu.Unlock(); l.resets++ },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	l.heard()
	return l
}

// heard returns what l has been told since the last call, after a Sync.
func (l *listener[K]) heard() (keys []K, resets int) {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := l.Sync(ctx); err != nil {
		l.t.Fatal(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	keys, resets = l.keys, l.resets
	l.keys, l.resets = nil, 0
	return keys, resets
}

func (l *listener[K]) expect(resets int, keys ...K) {
	l.t.Helper()
	if gotKeys, gotResets := l.heard(); gotResets != resets || !slices.Equal(gotKeys, keys) {
		l.t.Errorf("heard of %d resets and %d keys, want %d and %d", gotResets, len(gotKeys), resets, len(keys))
	}
}

func newMember[K comparable](t *testing.T, n *network) (*listener[K], *port) {
	t.Helper()
	topic, port := connect[K](t, n)
	return newListener(t, group[K]{topic}), port
}

func count(n int) (keys []int64) {
	for key := range int64(n) {
		keys = append(keys, key)
	}
	return keys
}

func TestReportsReachEveryOtherMember(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := newNetwork(t)
		writer, _ := newMember[int64](t, n)
		a, _ := newMember[int64](t, n)
		b, _ := newMember[int64](t, n)
		many := count(100_000)
		writer.Changed(many...)
		_ = writer.Write(t.Context(), -1, func(context.Context) error { return errors.New("it may have committed") })
		writer.expect(0)
		a.expect(0, append(many, -1)...)
		b.expect(0, append(many, -1)...)
		if a.Absent(-2) {
			t.Error("a key was denied")
		}
	})
}

func TestReportsWaitOutAnOutage(t *testing.T) {
	for name, test := range map[string]struct {
		reported, heard []string
		resets          int
	}{
		"few":      {[]string{"a", "b"}, []string{"a", "b"}, 0},
		"too many": {slices.Repeat([]string{strings.Repeat("x", 1000)}, 5000), nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				n := newNetwork(t)
				writer, port := newMember[string](t, n)
				reader, _ := newMember[string](t, n)
				n.locked(func() { port.refused = true })
				writer.Changed("first")
				synctest.Wait() // until that is being sent, and the rest has to queue
				began := time.Now()
				if writer.Changed(test.reported...); time.Since(began) > 0 {
					t.Error("a write waited")
				}
				time.Sleep(time.Minute)
				if age := time.Since(writer.CurrentAsOf()); age < 59*time.Second {
					t.Errorf("the writer takes itself for current as of %v ago", age)
				}
				n.locked(func() { port.refused = false })
				writer.heard()
				reader.expect(test.resets, append([]string{"first"}, test.heard...)...)
			})
		})
	}
}

func TestMemberThatMayHaveMissedAReportDropsEverything(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := newNetwork(t)
		reader, port := newMember[string](t, n)

		n.setDown(true)
		n.setDown(false)
		synctest.Wait()
		reader.expect(1)

		port.setCut(true) // its connection is dead, and nothing says so
		time.Sleep(echoTimeout + time.Second)
		port.setCut(false)
		if _, resets := reader.heard(); resets == 0 {
			t.Error("a silence dropped nothing")
		}

		other, _ := newMember[int64](t, n)
		other.Changed(1)
		other.heard()
		reader.expect(1)

		writer, _ := newMember[string](t, n)
		writer.Changed(strings.Repeat("x", maxKey))
		writer.heard()
		reader.expect(1)

		topic, _ := connect[string](t, n)
		for _, payload := range [][]byte{
			[]byte("noise"),
			topic.marshal(message{kind: gone}),
			topic.marshal(message{kind: report, body: page{}.with(opUpdate, []byte{9})}),
		} {
			_ = topic.publish(t.Context(), packet{topic.reports(), payload})
			reader.expect(1)
		}
	})
}

func TestCloseSendsWhatIsQueuedForABoundedTime(t *testing.T) {
	for outage, want := range map[time.Duration][]int64{closeTimeout / 4: {7}, 2 * closeTimeout: nil} {
		inBubble(t, func(t *testing.T) {
			n := newNetwork(t)
			writer, port := newMember[int64](t, n)
			reader, _ := newMember[int64](t, n)
			n.locked(func() { port.refused = true })
			time.AfterFunc(outage, func() { n.locked(func() { port.refused = false }) })
			writer.Changed(7)
			began := time.Now()
			if writer.Close(); time.Since(began) > closeTimeout {
				t.Errorf("Close took %v", time.Since(began))
			}
			time.Sleep(time.Minute)
			reader.expect(0, want...)
		})
	}
}

// A server that was paused delivers the echoes of earlier feeds.
func TestLateEchoNeitherPassesABarrierNorHidesItsEcho(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		topic, port := connect[string](t, newNetwork(t))
		r := &reporter[string]{topic: topic, id: 1} // it is not running, so the test sends the echoes
		feed, err := member[string]{r}.Open(t.Context())
		must(t, err)
		defer feed.Close()
		go feed.Follow(t.Context(), func(guard.Change[string]) {}) //nolint:errcheck // it ends with the feed
		result := make(chan error, 1)
		go func() { result <- feed.Barrier(t.Context()) }()
		synctest.Wait()
		echoOf := func(number uint64) packet {
			return topic.packet(topic.echoesOf(r.id), message{kind: echo, number: number})
		}
		late := slices.Repeat([]packet{echoOf(2)}, 10)
		must(t, port.publish(t.Context(), late...))
		if synctest.Wait(); len(result) > 0 {
			t.Fatal("a late echo ended the barrier")
		}
		must(t, port.publish(t.Context(), append(late, echoOf(r.take().echo))...))
		must(t, <-result)
	})
}
