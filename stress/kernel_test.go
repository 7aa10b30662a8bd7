package stress

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/segment"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// The race detector cannot see into the kernels, so only their answers can show
// a fault. These readers use nothing but batches.

func withEachKernel(t *testing.T, test func(*testing.T)) {
	for kernel := range segment.EachKernel {
		t.Run(kernel.String(), test)
	}
}

func batchReader(current func() *segmented.Filter, keys []uint64) step {
	keys = slices.Repeat(keys, 1+segment.RoundSize/len(keys))
	found := make([]bool, len(keys))
	return func(*rand.Rand) error {
		current().ContainsHashBatch(keys, found)
		if i := slices.Index(found, false); i >= 0 {
			return fmt.Errorf("key %#x is present but was not found", keys[i])
		}
		return nil
	}
}

// Each segment is nearly full, so that most adds move a resident.
func TestKernelBesideKicksAndDeletes(t *testing.T) {
	for name, c := range map[string]segmented.Config{
		"one segment":  {Capacity: 24, MaxCapacity: 24, FingerprintBits: 16},
		"two segments": {Capacity: 1, MaxCapacity: 2, FingerprintBits: 16},
	} {
		t.Run(name, func(t *testing.T) {
			withEachKernel(t, func(t *testing.T) {
				f := newFilter(t, c)
				segments := c.MaxCapacity / c.Capacity
				each, held := f.Stats().Slots*7/8, make([]int, segments)
				var residents []uint64
				for key := uint64(0); len(residents) < each*segments; key++ {
					if route := segment.Mix(key, *seed).Route(segments); held[route] < each && f.AddHash(key) == nil {
						residents = append(residents, key)
						held[route]++
					}
				}
				writer := newOwner(f, 0, 3)
				hammer(t, writer.write, batchReader(func() *segmented.Filter { return f }, residents))
			})
		})
	}
}

func TestKernelBesideSplits(t *testing.T) {
	withEachKernel(t, func(t *testing.T) {
		first := newFilter(t, segmented.Config{Capacity: 8})
		residents := addResidents(t, first, 8)
		var current atomic.Pointer[segmented.Filter]
		current.Store(first)
		hammer(t, batchReader(current.Load, residents), func(rng *rand.Rand) error {
			f, keys := first.Compact(), make([]uint64, 500)
			for i := range keys {
				keys[i] = rng.Uint64()
			}
			current.Store(f)
			n, err := f.AddHashBatch(keys)
			if err != nil {
				return err
			}
			return deleteAll(f, keys[:n])
		})
	})
}
