package policy

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestRandomOperationsStayWithinTheBudget(t *testing.T) {
	rng := testseed.Rand(t)
	for _, budget := range []int64{1, 2, 10, 300, 5000} {
		s := newStore(t, budget)
		for range 30_000 {
			switch key := rng.IntN(3 * int(budget)); rng.IntN(8) {
			case 0:
				s.delete(key)
			case 1:
				s.policy.Maintain()
			case 2, 3, 4:
				s.get(key)
			default:
				if s.set(key, 1+rng.Int64N(min(budget, 4))) && !s.has(key) {
					t.Fatalf("budget %d: a write evicted its own value", budget)
				}
			}
			if s.cost > budget {
				t.Fatalf("cost %d, budget %d", s.cost, budget)
			}
		}
	}
}
