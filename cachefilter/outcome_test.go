package cachefilter

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func TestLookupSaysHowItWasAnswered(t *testing.T) {
	config := Config[string, int]{TTL: time.Minute, NegativeTTL: time.Minute, StaleIfError: time.Hour}
	withDesk(t, config, func(t *testing.T, d *desk) {
		lookUp := func(key string, want Outcome) *client {
			return d.start(func(ctx context.Context) (map[string]int, error) {
				value, outcome, err := d.cache.Lookup(ctx, key)
				if outcome != want {
					t.Errorf("%q is %v, want %v", key, outcome, want)
				}
				return map[string]int{"": value}, err
			})
		}
		first, second := lookUp("k", Loaded), lookUp("k", Shared)
		d.next("k").answer(1)
		for _, c := range []*client{first, second, lookUp("k", Hit)} {
			c.want(1, nil)
		}
		first, second = lookUp("none", Loaded), lookUp("none", Shared)
		d.next("none").give(nil)
		for _, c := range []*client{first, second, lookUp("none", RuledOut)} {
			c.want(0, ErrNotFound)
		}
		first = lookUp("bad", Loaded)
		d.next("bad").fail(errDown)
		first.want(0, errDown)

		time.Sleep(time.Minute)
		first = lookUp("k", Stale)
		d.next("k").fail(errDown)
		first.want(1, nil)

		late, cancel := context.WithDeadline(t.Context(), time.Now())
		defer cancel()
		if got, outcome, err := d.cache.Lookup(late, "k"); got != 0 || outcome != 0 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with no time to try a load: %d, %v, %v", got, outcome, err)
		}
	})

	var s stringStore
	c := guarded(t, &s, Config[string, int]{Source: guard.SoleWriter(s.Keys)})
	if _, outcome, err := c.Lookup(t.Context(), "none"); outcome.String() != "ruled out" || !errors.Is(err, ErrNotFound) {
		t.Errorf("%v, %v", outcome, err)
	}
}
