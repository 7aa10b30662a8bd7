package doubt

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// A set may end a value early where it merges or overflows, and never late.
func TestSetIsAtLeastAsStrictAsEveryDoubtThatLasts(t *testing.T) {
	rng := testseed.Rand(t)
	for _, maxKeys := range []int{3, 100} {
		var s Set
		added, exact := map[uint64][]Doubt{}, 0
		for now := clock.Instant(1); now < 20_000; now++ {
			hash := rng.Uint64N(1 + uint64(now/1000))
			if rng.IntN(4) == 0 {
				d := Doubt{now + 100, now + 100 - clock.Instant(rng.IntN(2)*20)}
				s.Add(hash, d, now, maxKeys)
				added[hash] = append(added[hash], d)
			}
			want := clock.Never
			for _, d := range added[hash] {
				if now < d.Until {
					want = min(want, d.EndBy)
				}
			}
			if got := s.Find(hash, now).Limit(clock.Never); got > want || len(s.byHash) > maxKeys {
				t.Fatalf("at %d, a value ends at %d, want %d; %d keys", now, got, want, len(s.byHash))
			} else if got == want {
				exact++
			}
		}
		if s.Prune(30_000) != clock.Never || !s.Empty() || maxKeys == 100 && exact < 18_000 {
			t.Errorf("%d answers were exact; left: %+v", exact, s)
		}
	}
}
