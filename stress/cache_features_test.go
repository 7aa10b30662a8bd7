package stress

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

func TestComputeLosesNoIncrementBesidePanics(t *testing.T) {
	const counters = 3
	atEachProcs(t, func(t *testing.T) {
		g, c := goals{}, newCache(t, cachefilter.Config[int, int64]{MaxCost: counters})
		defer c.Close()
		panics := g.counter("a panic")
		var want, inside [counters]atomic.Int64
		hammerUntil(t, g, times(6, func(int) step {
			return func(rng *rand.Rand) (err error) {
				key := rng.IntN(counters)
				defer func() {
					if recover() != nil {
						panics.Add(1)
					}
				}()
				c.Compute(key, func(n int64, _ bool) (int64, cachefilter.Op) {
					defer inside[key].Add(-1)
					if inside[key].Add(1) > 1 {
						err = fmt.Errorf("two functions run for key %d", key)
					}
					switch rng.IntN(32) {
					case 0:
						panic("in Compute")
					case 1:
						runtime.Gosched()
					}
					return n + 1, cachefilter.Store
				})
				want[key].Add(1)
				return err
			}
		})...)
		for key := range counters {
			if got, _ := c.Get(key); got != want[key].Load() {
				t.Errorf("counter %d is %d, want %d", key, got, want[key].Load())
			}
		}
	})
}

const (
	sessionsEach = 8
	sessionIdle  = 2 * time.Millisecond
)

// sessionOwner logs its keys in and out. Others read the even ones too, so only
// of the odd ones does it know when they have been idle too long.
func sessionOwner(c *cachefilter.Cache[int, int], id int, slid, ended *atomic.Int64) step {
	var sessions [sessionsEach]struct {
		token                    int // 0: logged out
		start, usedAfter, usedBy time.Time
	}
	return func(rng *rand.Rand) error {
		i := rng.IntN(sessionsEach)
		key, s, before := id*sessionsEach+i, &sessions[i], time.Now()
		switch n := rng.IntN(400); {
		case n == 0:
			time.Sleep(sessionIdle)
			return nil
		case n == 1:
			c.Del(key)
			s.token = 0
		case n < 100 && s.token == 0:
			s.token, s.start, s.usedAfter = 1+rng.IntN(1<<30), before, before
			c.Set(key, s.token, 0)
			s.usedBy = time.Now()
		}
		got, ok := c.Get(key)
		after := time.Now()
		switch {
		case ok && got != s.token:
			return fmt.Errorf("session %d is back after its end", key)
		case ok && key%2 == 1 && before.Sub(s.usedBy) > sessionIdle:
			return fmt.Errorf("session %d outlived %v without use", key, before.Sub(s.usedBy))
		case !ok && s.token != 0 && after.Sub(s.usedAfter) < sessionIdle-sessionIdle/1024:
			return fmt.Errorf("session %d ended %v after a use", key, after.Sub(s.usedAfter))
		case ok && before.Sub(s.start) > sessionIdle:
			slid.Add(1)
		case !ok && s.token != 0:
			ended.Add(1)
		}
		s.token, s.usedAfter, s.usedBy = got, before, after
		return nil
	}
}

func TestSessionsSlideEndWhenIdleAndNeverComeBack(t *testing.T) {
	const owners = 3
	atEachProcs(t, func(t *testing.T) {
		g, c := goals{}, newCache(t, cachefilter.Config[int, int]{MaxCost: 1000, IdleTTL: sessionIdle})
		defer c.Close()
		slid, ended := g.counter("a session that slid"), g.counter("one that ended when idle")
		hammerUntil(t, g, append(times(owners, func(id int) step { return sessionOwner(c, id, slid, ended) }),
			func(rng *rand.Rand) error { c.Get(rng.IntN(owners*sessionsEach) &^ 1); return nil })...)
	})
}
