package policy

import (
	"math/bits"

	"github.com/dgraph-io/ristretto/v2"
)

const countersPerEntry = 6 // in ristretto's sketch

// A judge is the ristretto cache that chooses among the entries on probation. It
// holds only their hashes.
//
// One goroutine at a time drives it, in rounds that end with Wait, and it is
// never given a TTL or more than its buffer holds. So ristretto drops no write,
// and has named its victims when the round ends.
type judge struct {
	term    term
	cache   *ristretto.Cache[uint64, struct{}]
	victims []uint64 // filled by ristretto's goroutine during a round
}

// A round is one batch of work for a judge.
type round struct {
	uses   []uint64 // none, or roundUses
	offers []uint64
	drops  []uint64 // to forget, after the offers; no more than those
}

// swapHalves moves a hash's zero bits from the low end, where ristretto's sketch looks, and back.
func swapHalves(hash uint64) uint64 { return bits.RotateLeft64(hash, 32) }

func newJudge(t term) *judge {
	j := &judge{term: t}
	j.start(func(hash uint64) { j.victims = append(j.victims, hash) })
	return j
}

func (j *judge) start(named func(hash uint64)) {
	name := func(item *ristretto.Item[struct{}]) { named(swapHalves(item.Key)) }
	var err error
	j.cache, err = ristretto.NewCache(&ristretto.Config[uint64, struct{}]{
		NumCounters:        int64(j.term.entries) * countersPerEntry,
		MaxCost:            int64(j.term.capacity()),
		BufferItems:        roundUses,
		IgnoreInternalCost: true,
		KeyToHash:          func(hash uint64) (uint64, uint64) { return swapHalves(hash), 0 },
		OnEvict:            name,
		OnReject:           name,
	})
	if err != nil {
		panic(err) // only for a count that is not positive
	}
}

// run returns the hashes that ristretto evicted or refused. One may be listed
// twice. The result is valid until the next call.
func (j *judge) run(r round) []uint64 {
	j.victims = j.victims[:0]
	for _, hash := range r.uses {
		j.cache.Get(hash)
	}
	for _, hash := range r.offers {
		j.cache.Set(hash, struct{}{}, 1)
	}
	for _, hash := range r.drops {
		j.cache.Del(hash)
	}
	if len(r.offers) > 0 {
		j.cache.Wait()
	}
	return j.victims
}
