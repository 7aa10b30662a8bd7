package policy

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// refusedKey fills a cache, and returns a key that the window has just refused.
func refusedKey(t *testing.T) (s *mapStore, key int) {
	t.Helper()
	const n = 1000
	s = newStore(t, n)
	s.fill(0, 2*n, 1)
	for key = 2*n - 1; key >= n; key-- {
		margin, duel, found := s.policy.tuner.watchlist.find(hashOf(key))
		if found && s.policy.tuner.margins[margin].hash == hashOf(key) && s.policy.tuner.duels[duel].candidate.Hash() != hashOf(key) {
			return s, key
		}
	}
	t.Fatal("no key is in a margin")
	return nil, 0
}

func TestKeyThatComesBackCountsOnce(t *testing.T) {
	const want = firstWindowShare + marginStep/1000.0
	for name, ask := range map[string]func(*mapStore, int){
		"a miss":           func(s *mapStore, key int) { s.get(key) },
		"two misses":       func(s *mapStore, key int) { s.get(key); s.get(key) },
		"a write":          func(s *mapStore, key int) { s.set(key, 1) },
		"a miss and write": func(s *mapStore, key int) { s.get(key); s.set(key, 1) },
	} {
		s, key := refusedKey(t)
		ask(s, key)
		s.set(-1, 1)
		if got := s.policy.tuner.share; got < want-1e-9 || got > want+1e-9 {
			t.Errorf("after %s the window's share is %v, want %v", name, got, want)
		}
	}
}

func TestReadersStopReportingUntilTheNextArrival(t *testing.T) {
	s, key := refusedKey(t)
	for range maxMisses + 1 {
		s.get(key)
	}
	if s.policy.Watches(hashOf(key)) {
		t.Error("readers report to a full buffer")
	}
	if s.set(-1, 1); s.policy.tuner.published.Load() == nil {
		t.Error("readers do not report again")
	}
}

func TestReportingAMissTakesNoLockAndDoesNotAllocate(t *testing.T) {
	s, key := refusedKey(t)
	hash := hashOf(key)
	s.policy.Pause(func() {
		if allocs := testing.AllocsPerRun(10, func() {
			if !s.policy.Watches(hash) {
				t.Error("the key is not watched")
			}
			s.policy.Missed(hash)
		}); allocs > 0 {
			t.Errorf("%v allocations", allocs)
		}
	})
}

func TestRecencyCountsOnlyWhileOldScoresMislead(t *testing.T) {
	const n = 1000
	rng, s := testseed.Rand(t), newStore(t, n)
	for first := range 6 * n { // the keys in use slide along
		s.serve(rng, 10, first, first+n/2)
	}
	if weight := s.policy.tuner.recency; weight < 1 {
		t.Errorf("recency has a weight of %.2f among keys that die", weight)
	}
	for i := range 30 * n {
		if key := -1 - i%(2*n); !s.get(key) {
			s.set(key, 1)
		}
	}
	if weight := s.policy.tuner.recency; weight > 0.1 {
		t.Errorf("recency has a weight of %.2f in a loop", weight)
	}
}
