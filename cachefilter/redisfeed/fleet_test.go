package redisfeed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// A fleet is relays and judged followers of one ledger, which is written to all the time.
type fleet struct {
	t       *testing.T
	ctx     context.Context
	running sync.WaitGroup
	rng     *rand.Rand
	network *network
	ledger  *ledger
	judges  []*judge
	idle    atomic.Bool
}

func withFleet(t *testing.T, test func(*fleet)) {
	inBubble(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		f := &fleet{t: t, ctx: ctx, network: newNetwork(t), ledger: newLedger()}
		f.rng = testseed.Fork(f.network.rng.Uint64(), 1)
		defer f.running.Wait()
		defer cancel()
		writer := testseed.Fork(f.rng.Uint64(), 2)
		f.ledger.commit(writer, 1000)
		f.running.Go(func() {
			for ; ctx.Err() == nil; sleep(ctx, time.Duration(writer.IntN(60_000))*time.Microsecond) {
				if size := 1 + writer.IntN(3); !f.idle.Load() {
					if writer.IntN(150) == 0 {
						size = 300 // more than a relay pushes
					}
					f.ledger.commit(writer, size)
				}
			}
		})
		test(f)
	})
}

type testRelay struct {
	*port
	source *ledgerSource
	stop   func()
}

func (r testRelay) kill() {
	r.setCut(true)
	r.stop()
}

func (f *fleet) source(hints *guard.Hints) *ledgerSource {
	return &ledgerSource{ledger: f.ledger, poll: time.Duration(10+f.rng.IntN(60)) * time.Millisecond, hints: hints}
}

func (f *fleet) relay(source *ledgerSource) testRelay {
	topic, port := connect[string](f.t, f.network)
	return testRelay{port, source, startRelay(f.ctx, &f.running, topic, source)}
}

func startRelay[K comparable](ctx context.Context, running *sync.WaitGroup, t *topic, source guard.Source[K]) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	running.Go(func() {
		defer close(done)
		if err := runRelay(ctx, t, source); !errors.Is(err, context.Canceled) {
			panic(fmt.Sprint("a relay returned ", err))
		}
	})
	return func() { cancel(); <-done }
}

func (f *fleet) follower(slow time.Duration) {
	topic, port := connect[string](f.t, f.network)
	j := &judge{t: f.t, ledger: f.ledger, port: port, slow: slow}
	f.judges = append(f.judges, j)
	f.running.Go(func() { j.run(f.ctx, followed[string]{topic}) })
}

// expect checks, after some time, that every follower has passed a barrier that
// began in that time, and has opened so many feeds. With 0, any number will do.
func (f *fleet) expect(within time.Duration, feeds int, when string) {
	f.t.Helper()
	began := time.Now()
	time.Sleep(within)
	for i, j := range f.judges {
		j.locked(func() {
			f.t.Helper()
			if j.passedAt.Before(began) || feeds > 0 && j.feeds != feeds {
				f.t.Errorf("%s: follower %d last passed a barrier %v ago and opened %d feeds, want %d; last failure: %v",
					when, i, time.Since(j.passedAt), j.feeds, feeds, j.failure)
			}
		})
	}
}

func (f *fleet) expectNoSurplus() {
	for i, j := range f.judges {
		if n := j.surplus(); n != 0 {
			f.t.Errorf("follower %d has %d copies too many", i, n)
		}
	}
}

// pair starts two relays, and a follower of the first.
func (f *fleet) pair(first, second *ledgerSource) (_, _ testRelay) {
	a := f.relay(first)
	f.follower(0)
	f.expect(time.Second, 1, "at the start")
	b := f.relay(second)
	f.expect(time.Second, 1, "with two relays")
	return a, b
}

// guard returns a follower's guard that is ready.
func (f *fleet) guard(maxLag time.Duration) *guard.Guard[string] {
	topic, _ := connect[string](f.t, f.network)
	g, err := guard.New(guard.Config[string]{Source: followed[string]{topic}, MaxLag: maxLag, Logger: quiet})
	if err == nil {
		err = g.Ready(f.ctx)
	}
	if err != nil {
		f.t.Fatal(err)
	}
	return g
}
