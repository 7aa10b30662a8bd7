package segmented

import (
	"errors"
	"fmt"

	"github.com/cuckoocache/cuckoocache/internal/segment"
)

// Empty returns a new filter with no keys, and the layout, seed and first size
// of f. It, or its snapshot, can be merged with f.
func (f *Filter) Empty() *Filter {
	d := f.dir.Load()
	return filterOf(segment.NewDirectory(d.Layout, d.Seed))
}

// Merge adds every copy that other holds. Afterwards each key of either filter
// is found in f, and can be deleted once for each copy. The two may have grown
// differently, and other may be f itself.
//
// The false-positive rates of the two add up, so make the parts with the
// Capacity of the whole. If they have to grow, the result can reach its rate
// before MaxCapacity, and Add then returns [ErrFull].
//
// Merge refuses a filter with another seed or layout; see [Filter.Empty]. If the
// result would pass the rate or MaxCapacity, the error matches [ErrFull]. After
// any error f is unchanged.
//
// It is safe beside other calls on both filters, and takes every key that is in
// other from the start of the call to its end. Lookups in f go on meanwhile, and
// its writers wait. It needs memory for a copy of other and one of the result.
func (f *Filter) Merge(other *Filter) error {
	if f.isZero() || other.isZero() {
		return errZeroFilter
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	ours, theirs := f.dir.Load(), other.dir.Load()
	switch {
	case ours.Layout.Shape != theirs.Layout.Shape:
		return fmt.Errorf("segmented: cannot merge a filter with another layout (%+v, want %+v): make the parts with Empty",
			theirs.Layout.Shape, ours.Layout.Shape)
	case ours.Seed != theirs.Seed:
		return errors.New("segmented: cannot merge a filter with another seed: make the parts with Empty")
	}
	merged, err := ours.Merge(theirs)
	if err != nil {
		return fmt.Errorf("%w: cannot merge: %w", ErrFull, err)
	}
	f.dir.Store(merged)
	return nil
}

// Compact returns a new filter with the same keys, in as few segments as hold
// them, and no fewer than at the first Capacity. It can grow again, and keeps
// the rate. f is unchanged: drop it to free its memory. After growth of more
// than 128 times, deleted keys can leave entries behind, and those stay too.
//
// It is safe beside other calls, and takes every key that is present from the
// start of the call to its end. A write made meanwhile may reach only f, so stop
// the writers if the result is to take its place.
func (f *Filter) Compact() *Filter { return filterOf(f.dir.Load().Compact()) }
