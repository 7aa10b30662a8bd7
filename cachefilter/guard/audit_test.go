package guard_test

import (
	"bytes"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// absentKey returns a key that g denies, whatever its false positives.
func absentKey(g *guard.Guard[int]) (key int) {
	for key = 5000; !g.Absent(key); key++ {
	}
	return key
}

func TestAuditBlamesOnlyWhatNoChangeExplains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storeOf(10)
		var logged bytes.Buffer
		fed := start(t, guard.Config[int]{Source: s, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		sole := start(t, guard.Config[int]{Source: guard.SoleWriter(s.Keys)})

		// An insert that the feed has yet to bring, and a Write during the load.
		s.Silence(true)
		key := absentKey(fed)
		s.Put(key, 0)
		fed.Audit(key)(true)
		s.Delete(key)
		s.Silence(false)
		key = absentKey(sole)
		report := sole.Audit(key)
		put(sole, s, key)
		report(true)
		time.Sleep(time.Second)

		for _, g := range []*guard.Guard[int]{fed, sole} {
			g.Audit(absentKey(g))(false)
			wantState(t, g, guard.Trusted)
			g.Audit(absentKey(g))(true)
			wantState(t, g, guard.Failed)
			if s := g.Stats(); s.Audited != 3 || s.Wrong != 1 || s.Code != "audit" {
				t.Errorf("%+v", s)
			}
			time.Sleep(time.Second)
			wantState(t, g, guard.Trusted)
		}
		if fed.Close(); !strings.Contains(logged.String(), "audit") {
			t.Errorf("log: %q", &logged)
		}
	})
}

func TestAuditsDuringALargeTransactionBlameNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 60_000
		source := oneChange{start: make(chan struct{})}
		for key := range keys {
			source.change.Inserted = append(source.change.Inserted, 1+key)
		}
		g := start(t, guard.Config[int]{Source: source})
		close(source.start)
		for g.Stats().Keys == 1 {
			runtime.Gosched() // until the transaction is being applied
		}
		var reports []func(bool)
		for key := keys; key > keys-100; key-- {
			reports = append(reports, g.Audit(key))
		}
		synctest.Wait()
		for _, report := range reports {
			report(true)
		}
		if wantState(t, g, guard.Trusted); g.Stats().Wrong > 0 {
			t.Errorf("%+v", g.Stats())
		}
	})
}

func TestRepeatedWrongAnswersBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, guard.Config[int]{Source: guard.SoleWriter(new(store).Keys)})
		for range 6000 {
			g.Audit(1)(true)
			time.Sleep(10 * time.Millisecond)
		}
		if rebuilds := g.Stats().Rebuilds; rebuilds > 35 {
			t.Errorf("%d rescans in a minute", rebuilds)
		}
	})
}

func TestFailedAuditEndsTheLifeOfCachedValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, guard.Config[int]{Source: storeOf(10)})
		g.Audit(absentKey(g))(true)
		if synctest.Wait(); !g.CurrentAsOf().IsZero() {
			t.Errorf("current as of %v, by a feed that lost a change", g.CurrentAsOf())
		}
	})
}

func TestSoleWriterWhoCallsChangedLateIsTrustedAgain(t *testing.T) {
	for _, explained := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			s := storeOf(10)
			g := start(t, guard.Config[int]{Source: guard.SoleWriter(s.Keys), Logger: slog.New(slog.DiscardHandler)})
			for range 2 {
				key := absentKey(g)
				if explained {
					s.Put(key, 0)
					time.AfterFunc(time.Second, func() { g.Changed(key) })
				}
				g.Audit(key)(true)
				time.Sleep(time.Second / 2)
			}
			time.Sleep(time.Minute)
			if err := g.Ready(t.Context()); (err == nil) != explained {
				t.Errorf("explained %v: %v", explained, err)
			}
		})
	}
}
