package redisfeed

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

var upheavals = flag.Int("upheavals", 30, "how many things go wrong in each random run of the relay's protocol")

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
