package stress

import (
	"testing"

	"github.com/cuckoocache/cuckoocache/concurrent"
)

// A table runs the filter's scenarios on a concurrent.Table.
type table struct{ *concurrent.Table }

func newTable(t *testing.T, capacity int) table {
	t.Helper()
	inner, err := concurrent.New(capacity)
	if err != nil {
		t.Fatal(err)
	}
	return table{inner}
}

func (t table) AddHash(hash uint64) error     { return t.Add(hash) }
func (t table) ContainsHash(hash uint64) bool { return t.Contains(hash) }
func (t table) DeleteHash(hash uint64) bool   { return t.Delete(hash) }

func (t table) AddHashBatch(hashes []uint64) (int, error) {
	for i, hash := range hashes {
		if err := t.Add(hash); err != nil {
			return i, err
		}
	}
	return len(hashes), nil
}

func (t table) ContainsHashBatch(hashes []uint64, out []bool) {
	for i, hash := range hashes {
		out[i] = t.Contains(hash)
	}
}

func TestOwnersNeverLoseAKeyInATable(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		f := newTable(t, 200)
		hammerWithOwners(t, f, addResidents(t, f, 150), 12, 8)
	})
}
