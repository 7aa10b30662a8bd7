package stress

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cuckoocache/cuckoocache/concurrent"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// A hashSet is a segmented.Filter or a table.
type hashSet interface {
	AddHash(uint64) error
	AddHashBatch([]uint64) (int, error)
	ContainsHash(uint64) bool
	ContainsHashBatch([]uint64, []bool)
	DeleteHash(uint64) bool
	Len() int
}

func unlessFull(err error) error {
	if errors.Is(err, segmented.ErrFull) || errors.Is(err, concurrent.ErrFull) {
		return nil
	}
	return err
}

// An owner adds and deletes keys that nobody else does, so it knows exactly
// which of them must be found.
type owner struct {
	filter hashSet
	next   uint64
	limit  int
	held   []uint64 // one element for each copy
}

func newOwner(f hashSet, id, limit int) *owner {
	return &owner{filter: f, next: uint64(id+1) << 40, limit: limit}
}

func (o *owner) step(rng *rand.Rand) error {
	if len(o.held) == 0 || rng.IntN(10) < 6 {
		return o.write(rng)
	}
	from := rng.IntN(len(o.held))
	return findAll(o.filter, o.held[from:min(from+8, len(o.held))])
}

func (o *owner) write(rng *rand.Rand) error {
	if len(o.held) == 0 || len(o.held) < o.limit && rng.IntN(3) < 2 {
		return o.add(rng)
	}
	i, last := rng.IntN(len(o.held)), len(o.held)-1
	key := o.held[i]
	o.held[i], o.held = o.held[last], o.held[:last]
	if !o.filter.DeleteHash(key) {
		return fmt.Errorf("key %#x could not be deleted", key)
	}
	return nil
}

// add adds a few keys, and now and then enough for a batch to take them by segment.
func (o *owner) add(rng *rand.Rand) error {
	var buf [40]uint64
	keys := buf[:1+rng.IntN(3)]
	if o.limit >= 8 && rng.IntN(64) == 0 {
		keys = buf[:]
	}
	for i := range keys {
		o.next++
		keys[i] = o.next
	}
	if len(o.held) > 0 && rng.IntN(8) == 0 {
		keys[0] = o.held[rng.IntN(len(o.held))]
	}
	n, err := o.filter.AddHashBatch(keys)
	o.held = append(o.held, keys[:n]...)
	return unlessFull(err)
}

func findAll(f hashSet, keys []uint64) error {
	var found [64]bool
	for batch := range slices.Chunk(keys, len(found)) {
		f.ContainsHashBatch(batch, found[:])
		for i, key := range batch {
			if !found[i] || !f.ContainsHash(key) {
				return fmt.Errorf("key %#x is present but was not found", key)
			}
		}
	}
	return nil
}

// addResidents adds keys that stay for the whole test.
func addResidents(t *testing.T, f hashSet, n int) (keys []uint64) {
	t.Helper()
	for key := range uint64(n) {
		keys = append(keys, key)
	}
	if _, err := f.AddHashBatch(keys); err != nil {
		t.Fatal(err)
	}
	return keys
}

func snapshotHas(f *segmented.Filter, keys []uint64) error {
	var restored segmented.Filter
	data, err := f.MarshalBinary()
	if err == nil {
		err = restored.UnmarshalBinary(data)
	}
	if err != nil {
		return err
	}
	return findAll(&restored, keys)
}

// hammerWithOwners runs owners, two readers of the residents and any other
// steps. Then it checks that f holds the keys of just those.
func hammerWithOwners(t *testing.T, f hashSet, residents []uint64, writers, each int, others ...step) {
	t.Helper()
	var owners []*owner
	read := func(*rand.Rand) error { return findAll(f, residents) }
	hammer(t, slices.Concat(others, []step{read, read}, times(writers, func(id int) step {
		owners = append(owners, newOwner(f, id, each))
		return owners[id].step
	}))...)

	want := len(residents)
	for _, o := range owners {
		want += len(o.held)
		if err := findAll(f, o.held); err != nil {
			t.Error(err)
		}
	}
	if f.Len() != want {
		t.Errorf("Len = %d, want %d", f.Len(), want)
	}
}

func TestOwnersNeverLoseAKey(t *testing.T) {
	for name, tc := range map[string]struct {
		config          segmented.Config
		residents, each int
	}{
		"tiny":               {segmented.Config{Capacity: 24, MaxCapacity: 24, FingerprintBits: 16}, 16, 2},
		"almost full":        {segmented.Config{Capacity: 500, FingerprintBits: 8, BucketSize: 8}, 400, 12},
		"almost full packed": {segmented.Config{Capacity: 200, MaxCapacity: 200, FingerprintBits: 23}, 150, 8},
		"growing":            {segmented.Config{Capacity: 500}, 400, 2500},
	} {
		t.Run(name, func(t *testing.T) {
			atEachProcs(t, func(t *testing.T) {
				f := newFilter(t, tc.config)
				residents := addResidents(t, f, tc.residents)
				hammerWithOwners(t, f, residents, 12, tc.each, paced(func(*rand.Rand) error { return snapshotHas(f, residents) }))
			})
		})
	}
}

// One writer and one reader have a core each, and a table so small that nearly
// every add moves a key that the reader is looking for.
func TestReaderBesideConstantKicks(t *testing.T) {
	for name, f := range map[string]hashSet{
		"16 bits": newFilter(t, segmented.Config{Capacity: 24, MaxCapacity: 24, FingerprintBits: 16, MaxKicks: 1000}),
		"13 bits": newFilter(t, segmented.Config{Capacity: 24, MaxCapacity: 24, FingerprintBits: 13, MaxKicks: 1000}),
		"table":   newTable(t, 24),
	} {
		t.Run(name, func(t *testing.T) {
			residents := addResidents(t, f, 26)
			hammer(t, newOwner(f, 0, 3).step, func(*rand.Rand) error { return findAll(f, residents) })
		})
	}
}

// Adding a twin and deleting the older entry moves a key to its other bucket.
func TestReaderBesideATwinThatComesAndGoes(t *testing.T) {
	for name, f := range map[string]hashSet{
		"filter": newFilter(t, segmented.Config{Capacity: 16, FingerprintBits: 8, BucketSize: 8}),
		"table":  newTable(t, 16),
	} {
		t.Run(name, func(t *testing.T) {
			key := addResidents(t, f, 1)
			var twins []uint64 // the filter cannot tell them from the key; some have its buckets swapped
			for hash := uint64(1); len(twins) < 16; hash++ {
				if f.ContainsHash(hash) {
					twins = append(twins, hash)
				}
			}
			hammer(t, func(*rand.Rand) error { return findAll(f, key) }, func(rng *rand.Rand) error {
				twin := twins[rng.IntN(len(twins))]
				if err := f.AddHash(twin); err != nil || !f.DeleteHash(twin) {
					return fmt.Errorf("the twin was refused (%w) or lost", err)
				}
				return nil
			})
		})
	}
}

// A filter that is cleared again and again splits again and again. A key is
// published as soon as its Add returns, while directories are still changing.
func TestKeysAreFoundAcrossSplitsAndClear(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		f := newFilter(t, segmented.Config{Capacity: 8})
		var clearing sync.Mutex
		var era atomic.Int64 // odd during a Clear
		var latest atomic.Pointer[[2]int64]
		latest.Store(&[2]int64{-1})
		check := func(added *[2]int64) error {
			if !f.ContainsHash(uint64(added[1])) && added[0] == era.Load() && added[0]%2 == 0 {
				return fmt.Errorf("key %#x is lost, with no Clear since its Add", added[1])
			}
			return nil
		}
		writers := times(3, func(int) step {
			return func(rng *rand.Rand) error {
				added := &[2]int64{era.Load(), rng.Int64()}
				if f.AddHash(uint64(added[1])) == nil {
					latest.Store(added)
					return check(added)
				}
				clearing.Lock()
				defer clearing.Unlock()
				era.Add(1)
				f.Clear()
				era.Add(1)
				return nil
			}
		})
		hammer(t, append(writers,
			func(*rand.Rand) error { return check(latest.Load()) },
			paced(func(*rand.Rand) error { return snapshotHas(f, nil) }))...)
	})
}
