package policy

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/probe"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// This pins what the policy relies on in ristretto, so that an upgrade which
// changes it fails here: after a round, ristretto holds exactly the hashes that
// were offered and neither dropped nor named, and no more than its capacity.
func TestRistrettoAccountsForEveryOffer(t *testing.T) {
	rng := testseed.Rand(t)
	j := newJudge(term{entries: 8000})
	defer j.cache.Close()
	held, named := map[uint64]bool{}, 0
	for range 200 {
		var work round
		for range roundUses {
			work.uses = append(work.uses, hashOf(rng.IntN(3000)))
		}
		for _, key := range rng.Perm(3000)[:roundOffers] {
			if !held[hashOf(key)] {
				held[hashOf(key)] = true
				work.offers = append(work.offers, hashOf(key))
			}
		}
		for hash := range held {
			if len(work.drops) < len(work.offers)/4 {
				work.drops = append(work.drops, hash)
				delete(held, hash)
			}
		}
		for _, hash := range j.run(work) {
			delete(held, hash)
			named++
		}
		stored := 0
		j.cache.IterValues(func(struct{}) bool { stored++; return false })
		if left := int(j.cache.RemainingCost()); stored != len(held) || left != j.term.capacity()-stored || left < 0 {
			t.Fatalf("ristretto has %d hashes and room for %d; want %d of %d", stored, left, len(held), j.term.capacity())
		}
	}
	if named == 0 {
		t.Error("ristretto named no victim")
	}
}

func TestRistrettoNamesVictimsInAFullCache(t *testing.T) {
	for _, n := range []int{1000, 2 * maxJudgedEntries} {
		s, before := newStore(t, int64(n)), probe.RistrettoVictims.Load()
		s.serve(testseed.Rand(t), 20_000+4*n, 0, 2*n)
		named := int(probe.RistrettoVictims.Load() - before)
		if t.Logf("%d entries: %d of %d victims", n, named, s.evictions); named < s.evictions/25 {
			t.Error("want a 25th at least")
		}
		s.checkAccounts(t)
	}
}

func TestProbationYieldsToAValueThatNeedsTheWholeBudget(t *testing.T) {
	s := newStore(t, 1000)
	s.serve(testseed.Rand(t), 10_000, 0, 2500)
	if len(s.policy.probation.held) == 0 {
		t.Fatal("nothing is on probation")
	}
	s.put(-4, 1000)
	if s.policy.Admit(0); len(s.nodes) != 1 || !s.has(-4) {
		t.Errorf("%d entries are left, want the newest alone", len(s.nodes))
	}
}

func TestRistrettoStopsWhenEntriesGetFew(t *testing.T) {
	s := newStore(t, 1000)
	s.serve(testseed.Rand(t), 10_000, 0, 2500)
	running := s.policy.rounds.judge != nil
	s.policy.SetBudget(minJudgedEntries/2 - 1)
	if s.checkAccounts(t); !running || s.policy.rounds.judge != nil {
		t.Errorf("running before: %v; after: %v", running, s.policy.rounds.judge != nil)
	}
}

func TestKeysThatWereHotDoNotLingerOnProbation(t *testing.T) {
	const n = 2000
	rng := testseed.Rand(t)
	s := newStore(t, n)
	s.serve(rng, 50*n, 0, n+n/10)
	s.serve(rng, 30*n, 2*n, 3*n)
	if stale := s.read(0, 2*n); stale > n/100 {
		t.Errorf("%d of the old keys are left", stale)
	}
}
