package stress

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// mergeAndTakeBack merges a part into f, and deletes the part's keys again.
func mergeAndTakeBack(f *segmented.Filter, id, most int) step {
	return func(rng *rand.Rand) error {
		part := newOwner(f.Empty(), id, most)
		for n := 1 + rng.IntN(most); len(part.held) < n; {
			if err := part.add(rng); err != nil {
				return err
			}
		}
		if err := f.Merge(part.filter.(*segmented.Filter)); err != nil {
			return unlessFull(err)
		}
		return deleteAll(f, part.held)
	}
}

func deleteAll(f hashSet, keys []uint64) error {
	if err := findAll(f, keys); err != nil {
		return err
	}
	if i := slices.IndexFunc(keys, func(key uint64) bool { return !f.DeleteHash(key) }); i >= 0 {
		return fmt.Errorf("key %#x could not be deleted", keys[i])
	}
	return nil
}

func TestMergeAndCompactBesideReadersAndWriters(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		f := newFilter(t, segmented.Config{Capacity: 200})
		residents := addResidents(t, f, 100)
		hammerWithOwners(t, f, residents, 4, 150,
			mergeAndTakeBack(f, 100, 20),
			mergeAndTakeBack(f, 101, 400),
			paced(func(*rand.Rand) error { return snapshotHas(f, residents) }),
			paced(func(*rand.Rand) error { return deleteAll(f.Compact(), residents) }),
			paced(func(*rand.Rand) error {
				into := f.Empty()
				return errors.Join(into.Merge(f), deleteAll(into, residents))
			}))
	})
}

// The copies multiply, so each round starts anew.
func TestFiltersMergeIntoEachOtherAndThemselves(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		empty := newFilter(t, segmented.Config{Capacity: 100})
		hammer(t, func(*rand.Rand) error {
			a, b := empty.Empty(), empty.Empty()
			keys := addResidents(t, a, 150)
			calls := []func() error{
				func() error { return a.Merge(b) },
				func() error { return b.Merge(a) },
				func() error { return a.Merge(a) },
				func() error { return b.AddHash(1000) },
				func() error { return findAll(a, keys) },
			}
			done := make(chan error)
			for _, call := range calls {
				go func() { done <- call() }()
			}
			var err error
			for range calls {
				err = errors.Join(err, <-done)
			}
			return errors.Join(err, deleteAll(a, keys), deleteAll(a, keys), deleteAll(b, append(keys, 1000)))
		})
	})
}
