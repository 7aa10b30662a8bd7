package cachefilter

import (
	"math/bits"
	"slices"

	"github.com/dgraph-io/ristretto/v2"
)

const (
	// ristretto's sketch has a power of two of counters, at least this many
	// for each entry.
	countersPerEntry = 8

	// ristretto learns of uses in batches, whose delay must be small beside
	// the life of an entry.
	entriesPerBufferItem = 16
	minBufferItems       = 4
)

// A ranker is the ristretto cache that decides which entries stay. It holds
// only their ids and costs.
//
// One goroutine at a time drives it, in rounds that end with Wait, and it is
// never given a TTL, a key that it has, or more than its buffer holds. That
// avoids every case in which ristretto drops, delays or reorders a write.
type ranker struct {
	cache   *ristretto.Cache[uint64, struct{}]
	entries int     // what it was sized for
	losers  []loser // filled by ristretto's goroutine during a round

	batch  int      // ristretto's BufferItems
	unsent []uint64 // uses, fewer than a batch
}

// A round is one batch of work for a ranker.
type round struct {
	dropped []uint64 // ids to forget
	used    []uint64 // ids to count as accessed
	offers  []offer
	budget  int64
}

type offer struct {
	id   uint64
	cost int64
}

// A loser is an entry that ristretto evicted, or refused to admit.
type loser struct {
	id      uint64
	refused bool
}

func newRanker(entries int) *ranker {
	r := &ranker{entries: entries, batch: min(max(entries/entriesPerBufferItem, minBufferItems), roundSize)}
	// Five sixths of a power of two fills both the sketch and its Bloom
	// filter, each of which ristretto rounds up.
	counters := int64(1) << bits.Len64(uint64(entries)*countersPerEntry-1) * 5 / 6
	var err error
	r.cache, err = ristretto.NewCache(&ristretto.Config[uint64, struct{}]{
		NumCounters:        counters,
		MaxCost:            1, // each round sets it
		BufferItems:        int64(r.batch),
		IgnoreInternalCost: true,
		KeyToHash:          func(id uint64) (uint64, uint64) { return id, 0 },
		OnEvict:            func(item *ristretto.Item[struct{}]) { r.lose(item.Key, false) },
		OnReject:           func(item *ristretto.Item[struct{}]) { r.lose(item.Key, true) },
	})
	must(err)
	return r
}

func (r *ranker) lose(id uint64, refused bool) { r.losers = append(r.losers, loser{id, refused}) }

// run returns the losers of a round. An id may be listed twice. The result is
// valid until the next call.
func (r *ranker) run(work *round) []loser {
	r.losers = r.losers[:0]
	r.report(work.used)
	for _, id := range work.dropped {
		r.cache.Del(id)
	}
	if len(work.dropped) > 0 {
		r.cache.Wait() // leaves the buffer empty for the offers
	}
	r.cache.UpdateMaxCost(work.budget)
	for _, o := range work.offers {
		r.cache.Set(o.id, struct{}{}, o.cost)
	}
	r.cache.Wait()
	return r.losers
}

// report sends uses in whole batches. ristretto keeps part of a batch in a
// buffer for each processor, where it could wait long or be lost.
func (r *ranker) report(used []uint64) {
	r.unsent = append(r.unsent, used...)
	whole := len(r.unsent) - len(r.unsent)%r.batch
	for _, id := range r.unsent[:whole] {
		r.cache.Get(id)
	}
	r.unsent = slices.Delete(r.unsent, 0, whole)
}

func (r *ranker) close() {
	if r != nil {
		r.cache.Close()
	}
}
