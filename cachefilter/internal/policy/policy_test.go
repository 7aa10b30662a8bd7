package policy

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestRandomOperationsStayWithinTheBudget(t *testing.T) {
	rng := testseed.Rand(t)
	for _, most := range []int64{1, 2, 10, 300, 5000} {
		s, budget := newStore(t, most), most
		for i := range 60_000 {
			switch key := rng.IntN(2 * int(most)); rng.IntN(16) {
			case 0:
				s.delete(key)
			case 1:
				s.policy.Maintain()
			case 2, 3, 4, 5, 6, 7:
				s.get(key)
			default:
				cost := 1 + rng.Int64N(min(budget, 4))
				if rng.IntN(5000) == 0 {
					cost = 1 + rng.Int64N(budget)
				}
				if s.set(key, cost) && !s.has(key) {
					t.Fatalf("budget %d: a write evicted its own value", budget)
				}
			}
			if s.cost > budget {
				t.Fatalf("cost %d, budget %d", s.cost, budget)
			}
			if i%10_000 == 9999 {
				s.checkAccounts(t)
				budget = 1 + rng.Int64N(most)
				s.policy.SetBudget(budget)
			}
		}
	}
}

func TestHoldsExactlyItsBudget(t *testing.T) {
	for _, n := range []int{1, 2, 3, 100, 2000} {
		s := newStore(t, int64(n))
		if s.fill(0, n, 1); s.evictions > 0 {
			t.Errorf("budget %d: %d evictions while there was room", n, s.evictions)
		}
		if s.serve(testseed.Rand(t), 20*n, 0, 3*n); len(s.nodes) != n {
			t.Errorf("budget %d: holds %d", n, len(s.nodes))
		}
	}
}

func TestCostsUpToTheLimit(t *testing.T) {
	s := newStore(t, MaxCost)
	for key := range 1000 {
		s.set(key, MaxCost>>(key%61))
		if key%3 == 0 {
			s.delete(key)
		}
		s.checkAccounts(t)
	}
	s.policy.SetBudget(0)
	if len(s.nodes) > 0 {
		t.Errorf("%d entries are left in a budget of 0", len(s.nodes))
	}
}

func TestArrivalOverALoweredBudgetGoesAlone(t *testing.T) {
	s := newStore(t, 100)
	s.fill(0, 50, 1)
	s.put(50, 101)
	if s.policy.Maintain(); s.has(50) || len(s.nodes) != 50 {
		t.Errorf("%d entries are left, want the 50 that fit", len(s.nodes))
	}
}

func TestIDThatIsUsedAgain(t *testing.T) {
	s := newStore(t, 100)
	s.fill(1, 100, 1)
	for range 30 {
		s.serial = 0
		s.set(0, 1)
	}
	s.serial = 0
	s.put(0, 100)
	if s.policy.Admit(0); !s.has(0) {
		t.Error("the newest entry was evicted through an old copy of its ID")
	}
	s.checkAccounts(t)
}

func TestNoAdmitLooksAtTheWholeCache(t *testing.T) {
	const n = 40_000
	for name, prepare := range map[string]func(*mapStore){
		"every entry was read": func(s *mapStore) { s.read(0, n) },
		"a long run in the window was deleted": func(s *mapStore) {
			s.policy.tuner.share = maxWindowShare
			s.fill(-2*n, -n, 10)
			s.policy.tuner.share = minWindowShare
			for key := -2 * n; key < -2*n+n/5; key++ {
				s.delete(key)
			}
		},
		"a long run in the main space was deleted": func(s *mapStore) {
			for key := 10; key < n/5; key++ {
				s.delete(key)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, 10*n)
			s.fill(0, n, 10)
			prepare(s)
			for key := n; key < 4*n; key++ { // and the entries grow in number
				if finds := s.findsOf(func() { s.set(key, 2) }); finds > n/20 {
					t.Fatalf("one Admit looked at %d entries", finds)
				}
				s.get(key)
			}
			s.checkAccounts(t)
		})
	}
}

func TestLargeValueMustBeAskedForAgain(t *testing.T) {
	for _, tc := range []struct {
		name          string
		entries       int
		each, cost    int64
		read, refused bool
	}{
		{"it would displace entries in use", 1000, 1, 500, true, true},
		{"the entries have not been read yet", 1000, 1, 500, false, true},
		{"it is a twentieth of the budget", 1000, 1, 50, true, true},
		{"it fits", 500, 1, 500, true, false},
		{"it is a small part of the budget", 1000, 1, 30, true, false},
		{"it costs what the others do", 2, 500, 500, true, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newStore(t, 1000)
			for key := range tc.entries {
				s.put(key, tc.each) // the policy has not heard of them yet
				if tc.read {
					s.get(key)
				}
			}
			if s.set(-1, tc.cost) == tc.refused {
				t.Errorf("want refused = %v", tc.refused)
			}
			if !s.set(-1, tc.cost) || !s.has(-1) {
				t.Error("refused when asked for again")
			}
		})
	}
}

func TestLargeValueThatIsHotSettles(t *testing.T) {
	rng := testseed.Rand(t)
	s, hits := newStore(t, 1000), 0
	const rounds = 4000
	for range rounds {
		if s.get(-1) {
			hits++
		} else {
			s.set(-1, 200)
		}
		s.serve(rng, 5, 0, 3000)
	}
	if hits < rounds*9/10 {
		t.Errorf("%d hits in %d reads", hits, rounds)
	}
}

func TestHotKeyWhoseCostChangesStays(t *testing.T) {
	old, resized, same := new(Node), new(Node), new(Node)
	old.Touch()
	old.Touch()
	old.takeHits()
	resized.SetCost(7)
	resized.Inherit(old)
	same.Inherit(old)
	if resized.hits() != 2 || resized.Cost() != 7 || same.hits() != 1 || same.Rank() != old.Rank()+1 {
		t.Errorf("from state %b: %b at another cost, %b at the same", old.state.Load(), resized.state.Load(), same.state.Load())
	}
}

func TestScoresHalveAndSurviveTheClocksWrap(t *testing.T) {
	var c clock
	for range 200 {
		s := c.stamp(0.75)
		for range halfLife {
			c.advance(1000, 1000)
		}
		if got := c.score(s); got < 0.374 || got > 0.376 {
			t.Fatalf("0.75 became %v in one half-life", got)
		}
	}
	if got := c.score(c.stamp(5)); got != 1 {
		t.Errorf("a score of 5 became %v, want 1", got)
	}
}

func TestWindowFollowsTheWorkload(t *testing.T) {
	const n = 500
	s := newStore(t, n)
	ask := func(key int) {
		if !s.get(key) {
			s.set(key, 1)
		}
	}
	for key := range 20 * n { // each key comes back once, soon
		ask(key)
		ask(key - n/3)
	}
	if share := s.policy.tuner.share; share < 0.3 {
		t.Errorf("the window has %.2f of the cache, too little to catch a key's one return", share)
	}
	for i := range 100 * n {
		ask(-1 - n - i%(2*n))
	}
	if share := s.policy.tuner.share; share > 0.05 {
		t.Errorf("the window has %.2f of the cache in a loop", share)
	}
}

func TestScoreOutlastsADelete(t *testing.T) {
	const n = 200
	rng := testseed.Rand(t)
	s, kept := newStore(t, n), 0
	const hot = -1
	for range 50 {
		for range 10 {
			if !s.get(hot) {
				s.set(hot, 1)
			}
			s.delete(rng.IntN(2 * n))
			s.serve(rng, n/2, 0, 2*n)
		}
		s.delete(hot)
		s.serve(rng, 20, 0, 2*n) // others take its room
		s.set(hot, 1)
		if s.fill(1000, 1000+n, 1); s.has(hot) {
			kept++
		}
		for key := range n {
			s.delete(1000 + key)
		}
	}
	if kept < 40 {
		t.Errorf("a hot key that was deleted and set again outlived a scan %d times in 50", kept)
	}
}
