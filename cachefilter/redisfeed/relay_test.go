package redisfeed

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard/guardtest"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

var upheavals = flag.Int("upheavals", 30, "how many things go wrong in each random run of the relay's protocol")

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

func TestFollowersHoldExactlyTheStoresKeysWhateverHappensToMessages(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.network.setFaults(0.05)
		f.relay(f.source(nil))
		for range 3 { // the later ones start from folded snapshots
			f.follower(0)
			f.expect(retention+time.Second, 1, "under faults")
		}
		f.idle.Store(true)
		f.expect(5*time.Second, 1, "at rest")
		f.expectNoSurplus()
		if f.network.count(askLog) < 100 {
			f.t.Error("hardly any gap was repaired")
		}
	})
}

func TestSnapshotArrivesWholeWhateverHappensToItsPages(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.idle.Store(true)
		f.network.setFaults(0.15)
		f.relay(f.source(nil))
		for range 20 {
			f.follower(0)
		}
		f.expect(30*time.Second, 1, "under faults")
		f.expectNoSurplus()
	})
}

func TestNoPromiseIsBrokenByRandomUpheavals(t *testing.T) {
	for name, hints := range map[string]*guard.Hints{"no hints": nil, "hints": {ConcurrentBarriers: true, Origin: "a"}} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				f.network.setFaults(0.04)
				relays := []testRelay{f.relay(f.source(hints)), f.relay(f.source(hints))}
				for range 3 {
					f.follower(0)
				}
				pause := func() { time.Sleep(time.Duration(f.rng.ExpFloat64() * float64(time.Second))) }
				during := func(set func(bool)) { set(true); pause(); set(false) }
				for i := 0; i < *upheavals && !f.t.Failed(); i++ {
					switch r := &relays[f.rng.IntN(2)]; f.rng.IntN(8) {
					case 0:
						r.kill()
						*r = f.relay(f.source(hints))
					case 1:
						r.stop()
						*r = f.relay(f.source(hints))
					case 2:
						r.source.broken.Store(true)
					case 3:
						during(r.source.stalled.Store)
					case 4:
						during(f.network.setDown)
					case 5:
						during(f.judges[f.rng.IntN(3)].port.setCut)
					default:
						during(r.setCut)
					}
					pause()
				}
				f.expect(15*time.Second, 0, "at the end")
			})
		})
	}
}

func TestFollowerKeepsItsFeedWhenOneRelayIsLost(t *testing.T) {
	for name, test := range map[string]struct {
		lose   func(testRelay)
		within time.Duration
	}{
		"stopped":        {func(r testRelay) { r.stop() }, 150 * time.Millisecond},
		"source broken":  {func(r testRelay) { r.source.broken.Store(true) }, 250 * time.Millisecond},
		"killed":         {testRelay.kill, 900 * time.Millisecond},
		"source stalled": {func(r testRelay) { r.source.stalled.Store(true) }, 1100 * time.Millisecond},
	} {
		for _, keyless := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", keyless ", keyless), func(t *testing.T) {
				withFleet(t, func(f *fleet) {
					source := func() *ledgerSource { s := f.source(nil); s.keyless = keyless; return s }
					a, b := f.pair(source(), source())
					for range 4 {
						test.lose(a)
						f.expect(test.within+100*time.Millisecond, 1, "after the loss")
						a.kill()
						a, b = b, f.relay(source())
						f.expect(time.Second, 1, "beside a new relay")
					}
				})
			})
		}
	}
}

func TestDeletesCountAgainAfterAHandover(t *testing.T) {
	withFleet(t, func(f *fleet) {
		a, _ := f.pair(f.source(nil), f.source(nil))
		a.kill()
		surplusAtRest := func() int {
			time.Sleep(3 * time.Second)
			f.idle.Store(true)
			defer f.idle.Store(false)
			f.expect(time.Second, 1, "at rest")
			return f.judges[0].surplus()
		}
		if first, later := surplusAtRest(), surplusAtRest(); later != first {
			f.t.Errorf("the surplus of copies went from %d to %d", first, later)
		}
	})
}

func TestFollowerReturnsToARelayThatItHasJustLeft(t *testing.T) {
	withFleet(t, func(f *fleet) {
		a, b := f.pair(f.source(nil), f.source(nil))
		for range 5 {
			a.setCut(true)
			time.Sleep(900 * time.Millisecond)
			a.setCut(false)
			a, b = b, a
		}
		f.expect(time.Second, 1, "at the end")
	})
}

func TestFollowerStartsOverRatherThanJoinAnotherHistory(t *testing.T) {
	for name, change := range map[string]func(*ledgerSource){
		"another origin": func(s *ledgerSource) { s.hints = &guard.Hints{Origin: "standby"} },
		"no origin":      func(s *ledgerSource) { s.hints = nil },
		"no keys":        func(s *ledgerSource) { s.keyless = true },
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				hints := &guard.Hints{Origin: "primary"}
				other := f.source(hints)
				change(other)
				a, _ := f.pair(f.source(hints), other)
				a.kill()
				f.expect(4*time.Second, 2, "after the loss")
			})
		})
	}
}

func TestFollowerStartsOverWhenItsOnlyRelayReopensItsSource(t *testing.T) {
	withFleet(t, func(f *fleet) {
		r := f.relay(f.source(nil))
		f.follower(0)
		for feeds := 1; feeds <= 4; feeds++ {
			f.expect(2*time.Second, feeds, "after a failure")
			r.source.broken.Store(true)
		}
	})
}

func TestOutageEndsAFeedOnlyIfItOutlastsTheLog(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.pair(f.source(nil), f.source(nil))
		for feeds, outage := range []time.Duration{retention - 5*time.Second, 3 * retention} {
			f.network.setDown(true)
			time.Sleep(outage)
			f.network.setDown(false)
			f.expect(3*time.Second, 1+feeds, fmt.Sprint("after an outage of ", outage))
		}
	})
}

func TestSlowFollowerKeepsItsSnapshotAndLog(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.relay(f.source(nil))
		f.follower(400 * time.Millisecond)
		f.expect(4*retention, 1, "after a slow start")
	})
}

func TestLaggingSourceStaysTrusted(t *testing.T) {
	withFleet(t, func(f *fleet) {
		source := f.source(&guard.Hints{ConcurrentBarriers: true})
		source.poll = 800 * time.Millisecond // a barrier takes up to 1.2 s
		f.relay(source)
		g := f.guard(0)
		defer g.Close()
		for range 200 {
			if time.Sleep(50 * time.Millisecond); g.Stats().State != guard.Trusted {
				f.t.Fatalf("%+v", g.Stats())
			}
		}
	})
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

func TestRoutineBarriersShareTheBeatAndOthersDoNotWait(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.idle.Store(true)
		source := f.source(nil)
		f.relay(source)
		var g *guard.Guard[string]
		for range 10 {
			g = f.guard(0)
			defer g.Close()
		}
		time.Sleep(time.Second)
		before := source.barriers.Load()
		time.Sleep(10 * time.Second)
		if n := source.barriers.Load() - before; n > 51 || source.opened.Load() != 1 {
			f.t.Errorf("%d barriers in 10 s on %d feeds, want one for each beat on one feed", n, source.opened.Load())
		}
		for range 10 {
			began := time.Now()
			if err := g.Sync(f.ctx); err != nil || time.Since(began) > 10*time.Millisecond {
				f.t.Errorf("Sync took %v: %v", time.Since(began), err)
			}
		}

		hasty := f.guard(100 * time.Millisecond)
		defer hasty.Close()
		for range 100 {
			if time.Sleep(7 * time.Millisecond); hasty.Stats().State != guard.Trusted {
				f.t.Fatalf("with a MaxLag shorter than a beat: %+v", hasty.Stats())
			}
		}
	})
}

func TestFloodOfBarriersDoesNotMultiplyThePushes(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.idle.Store(true)
		source := f.source(nil)
		source.poll = time.Millisecond
		f.relay(source)
		g := f.guard(0)
		defer g.Close()
		began, before := time.Now(), f.network.count(logPage)
		for range 1000 {
			f.ledger.commitOnly(guard.Change[string]{Updated: ledgerKeys[:1]})
			must(f.t, g.Sync(f.ctx))
		}
		if pushes, most := f.network.count(logPage)-before, int(time.Since(began)/pushInterval)+1; pushes > most {
			f.t.Errorf("%d pages of the log in %v, want at most %d", pushes, time.Since(began), most)
		}
	})
}

// readyError returns what a new follower's Ready says within 10 s.
func readyError[K comparable](f *fleet) error {
	topic, _ := connect[K](f.t, f.network)
	g, err := guard.New(guard.Config[K]{Source: followed[K]{topic}, Logger: quiet})
	if err != nil {
		return err
	}
	defer g.Close()
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
	defer cancel()
	return g.Ready(ctx)
}

func expectError(t *testing.T, err, want error, text string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error that matches %v and says %q", err, want, text)
	}
}

func TestRollingDeployOfAnotherKeyType(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.relay(f.source(nil))
		f.follower(0)
		expectError(f.t, readyError[int64](f), guard.ErrSetup, "another key type")

		topic, _ := connect[int64](f.t, f.network)
		startRelay(f.ctx, &f.running, topic, new(guardtest.Store[int64, bool]))
		if err := readyError[int64](f); err != nil {
			f.t.Errorf("beside a relay of each type: %v", err)
		}
		f.expect(5*time.Second, 1, "beside a relay of another type")
	})
}

func TestRelayOfAnotherVersionIsASetupError(t *testing.T) {
	withFleet(t, func(f *fleet) {
		topic, _ := connect[string](f.t, f.network)
		beat := packet{topic.beats(), withChecksum(append([]byte{version + 1}, "of any shape"...))}
		f.running.Go(func() {
			for ; f.ctx.Err() == nil; sleep(f.ctx, beatInterval) {
				_ = topic.publish(f.ctx, beat)
			}
		})
		expectError(f.t, readyError[string](f), guard.ErrSetup, "another version")
	})
}

// openFunc is a Source that is none of package guard's own.
type openFunc func(context.Context) (guard.Feed[string], error)

func (open openFunc) Open(ctx context.Context) (guard.Feed[string], error) { return open(ctx) }

func TestFollowerSaysWhatIsInTheWay(t *testing.T) {
	tooLong := new(guardtest.Store[string, bool])
	tooLong.Put(strings.Repeat("x", maxKey), true)
	for text, test := range map[string]struct {
		source guard.Source[string]
		want   error
	}{
		`a relay of "things"`: {nil, context.DeadlineExceeded},
		"want at most":        {tooLong, guard.ErrSetup},
		"no such table": {openFunc(func(context.Context) (guard.Feed[string], error) {
			return nil, fmt.Errorf("%w: no such table", guard.ErrSetup)
		}), guard.ErrSetup},
		"no route": {openFunc(func(context.Context) (guard.Feed[string], error) {
			return nil, errors.New("no route")
		}), context.DeadlineExceeded},
		"backend 4711": {openFunc(func(ctx context.Context) (guard.Feed[string], error) {
			guard.ReportWait(ctx, "backend 4711")
			<-ctx.Done()
			return nil, ctx.Err()
		}), context.DeadlineExceeded},
	} {
		t.Run(text, func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				if topic, _ := connect[string](f.t, f.network); test.source != nil {
					startRelay(f.ctx, &f.running, topic, test.source)
				}
				expectError(f.t, readyError[string](f), test.want, text)
			})
		})
	}
}

func TestChangeWithAKeyThatCannotBeSent(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.idle.Store(true)
		f.relay(f.source(nil))
		f.follower(0)
		f.expect(time.Second, 1, "at the start")
		tooLong := []string{strings.Repeat("x", maxKey)}
		f.ledger.commitOnly(guard.Change[string]{Updated: tooLong})
		f.expect(time.Second, 1, "after an update")
		f.ledger.commitOnly(guard.Change[string]{Inserted: tooLong})
		f.expect(2*time.Second, 2, "after an insert")
	})
}

func TestRelayRefusesSourcesWithoutAChangeLog(t *testing.T) {
	withFleet(t, func(f *fleet) {
		topic, _ := connect[string](f.t, f.network)
		sole := guard.SoleWriter(func(context.Context) iter.Seq2[string, error] { return func(func(string, error) bool) {} })
		for text, source := range map[string]guard.Source[string]{"SoleWriter": sole, "Broadcast": group[string]{topic}} {
			expectError(f.t, runRelay(f.ctx, topic, source), guard.ErrSetup, text)
			expectError(f.t, runRelay(f.ctx, topic, openFunc(source.Open)), guard.ErrSetup, text)
		}
		expectError(f.t, runRelay[string](f.ctx, topic, nil), nil, "source is required")
		if n := f.network.count(beatCurrent); n > 0 {
			f.t.Errorf("%d beats invited followers", n)
		}
	})
}
