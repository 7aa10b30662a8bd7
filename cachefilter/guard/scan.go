package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/cuckoocache/cuckoocache/segmented"
)

const (
	scanBatch = 1 << 12 // hashes

	// A filter of the right size has a quarter of the false positives of one
	// that grew. So this many hashes, 8 MB, are held back before it is sized.
	maxHeldBack = 1 << 20

	minCapacity = 1 << 10
	maxEstimate = 200_000_000 // a wild one must not take all memory; the filter grows from there
)

// scan fills b's filter from the feed's snapshot. It is given the feed's
// estimate of the keys and the last scan's count, or zeros.
func (g *Guard[K]) scan(b *build, feed Feed[K], hinted, lastScanned int) error {
	f := filler{estimate: min(max(hinted, lastScanned), maxEstimate)}
	batch := make([]uint64, 0, scanBatch)
	for key, err := range feed.Keys(b.ctx) {
		if errors.Is(err, ErrNoKeys) {
			return nil
		} else if err != nil {
			return fmt.Errorf("scanning keys: %w", err)
		}
		if batch = append(batch, g.hash(key)); len(batch) == scanBatch {
			if b.ctx.Err() != nil {
				break
			}
			batch = f.add(batch)
		}
	}
	// An iterator may end quietly when its context does.
	if b.ctx.Err() != nil {
		return context.Cause(b.ctx)
	}
	f.add(batch)
	f.allocate(f.count)
	b.filter, b.scanned = f.filter, f.count
	if errors.Is(f.err, segmented.ErrFull) {
		return errFull // the next scan has the count
	}
	return f.err
}

// A filler builds a filter from an unknown number of hashes, in little more
// memory than the filter's own. After an error it only counts them.
type filler struct {
	estimate int
	count    int
	heldBack [][]uint64
	filter   *segmented.Filter
	err      error
}

// add takes a batch, and returns an empty one.
func (f *filler) add(batch []uint64) []uint64 {
	if f.count >= maxHeldBack {
		f.allocate(max(f.count, f.estimate))
	}
	f.count += len(batch)
	if f.filter == nil && f.err == nil {
		f.heldBack = append(f.heldBack, batch)
		return make([]uint64, 0, scanBatch)
	}
	f.insert(batch)
	return batch[:0]
}

// allocate makes the filter, unless that is done.
func (f *filler) allocate(keys int) {
	if f.filter != nil || f.err != nil {
		return
	}
	f.filter, f.err = segmented.New(segmented.Config{Capacity: max(keys+keys/8, minCapacity)})
	for _, batch := range f.heldBack {
		f.insert(batch)
	}
	f.heldBack = nil
}

func (f *filler) insert(batch []uint64) {
	if f.err == nil {
		_, f.err = f.filter.AddHashBatch(batch)
	}
}
