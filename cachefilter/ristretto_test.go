package cachefilter

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// This pins what the cache relies on in ristretto, so that an upgrade which
// changes it fails here: after a round, ristretto holds exactly the ids that
// were offered and neither dropped nor reported lost, at their own costs, and
// it is within its budget if it admitted any.
func TestRistrettoAccountsForEveryOffer(t *testing.T) {
	rng := testseed.Rand(t)
	r := newRanker(64) // its batches are short enough to survive the race detector's sync.Pool
	defer r.close()
	held := map[uint64]int64{}
	var refusals, evictions int

	for range 300 {
		work := round{budget: 500 + rng.Int64N(2000)}
		for _, n := range rng.Perm(3000)[:2*roundSize] {
			id := uint64(n) * 0x9e3779b97f4a7c15
			if _, ok := held[id]; ok {
				if n%2 == 0 {
					work.used = append(work.used, id)
					continue
				}
				work.dropped = append(work.dropped, id) // and offered again in the same round
			}
			held[id] = 1 + rng.Int64N(4)
			work.offers = append(work.offers, offer{id, held[id]})
		}
		admitted := len(work.offers)
		for _, l := range r.run(&work) {
			delete(held, l.id)
			if l.refused {
				admitted--
				refusals++
			} else {
				evictions++
			}
		}
		var cost int64
		for _, each := range held {
			cost += each
		}
		stored := 0
		r.cache.IterValues(func(struct{}) bool { stored++; return false })
		if left := r.cache.RemainingCost(); stored != len(held) || left != work.budget-cost || admitted > 0 && left < 0 {
			t.Fatalf("ristretto has %d ids and %d left of %d; want %d ids of cost %d", stored, left, work.budget, len(held), cost)
		}
	}
	if refusals == 0 || evictions == 0 {
		t.Errorf("%d refusals and %d evictions: the test misses a case", refusals, evictions)
	}
}

func TestRistrettoBuffersAWholeRound(t *testing.T) {
	r := newRanker(16)
	defer r.close()
	work := round{budget: maxBudget}
	for id := range uint64(100_000) { // more drops than its buffer holds
		work.dropped = append(work.dropped, id)
	}
	for id := range uint64(roundSize) {
		work.offers = append(work.offers, offer{id, 1})
	}
	if losers := r.run(&work); len(losers) != 0 || r.cache.RemainingCost() != maxBudget-roundSize {
		t.Errorf("%d losers, and a cost of %d", len(losers), maxBudget-r.cache.RemainingCost())
	}
}
