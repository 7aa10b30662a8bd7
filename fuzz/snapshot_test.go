package fuzz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/cuckoocache/cuckoocache/segmented"
)

func restored(t *testing.T, f *segmented.Filter) *segmented.Filter {
	t.Helper()
	data, err := f.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	twin, err := segmented.Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := twin.MarshalBinary(); !bytes.Equal(again, data) {
		t.Fatal("the restored filter writes a different snapshot")
	}
	return twin
}

func FuzzSnapshotRoundTrip(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		s := script(data)
		m := newFilterModel(t, &s)
		for s.more() {
			if m.step(&s); s.pick(8) == 0 {
				m.filter = restored(t, m.filter)
				m.check()
			}
		}
		m.drain()
	})
}

// resealed returns data with its checksums made right, so that the fuzzer gets
// past them. It follows docs/snapshot-format.md, and so checks that page.
func resealed(data []byte) []byte {
	const headerSize, recordHeaderSize = 35, 14
	le, table := binary.LittleEndian, crc32.MakeTable(crc32.Castagnoli)
	data = slices.Clone(data)
	rest, sum := data, uint32(0)
	seal := func(n uint64) bool {
		if n+4 > uint64(len(rest)) {
			return false
		}
		sum = crc32.Update(sum, table, rest[:n])
		le.PutUint32(rest[n:], sum)
		rest = rest[n+4:]
		return true
	}
	if !seal(headerSize) {
		return data
	}
	tableBytes := (uint64(data[20])*uint64(data[21])*uint64(le.Uint32(data[23:])) + 63) / 64 * 8
	for len(rest) >= recordHeaderSize && seal(recordHeaderSize+tableBytes+8*uint64(rest[1])+16*uint64(le.Uint32(rest[2:]))) {
	}
	return data
}

func FuzzSnapshotReader(f *testing.F) {
	for _, c := range []segmented.Config{
		{Capacity: 1, MaxCapacity: 1, Seed: 1},
		{Capacity: 4, MaxCapacity: 16, Seed: 1},
		{Capacity: 4, MaxCapacity: 16, FingerprintBits: 11, BucketSize: 2, Seed: 1},
		{Capacity: 10, MaxCapacity: 10, FingerprintBits: 32, BucketSize: 8, Seed: 1},
	} {
		filter, err := segmented.New(c)
		if err != nil {
			f.Fatal(err)
		}
		for key := range uint64(200) {
			_ = filter.AddHash(key * (key % 4)) // repeats 0, and overfills
		}
		data, _ := filter.MarshalBinary()
		if !bytes.Equal(resealed(data), data) {
			f.Fatal("resealed and the library disagree about the format")
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, input := range [][]byte{data, resealed(data)} {
			filter, err := segmented.Read(bytes.NewReader(input))
			if err != nil {
				if !errors.Is(err, segmented.ErrCorrupt) {
					t.Fatal(err)
				}
				continue
			}
			// Whatever is accepted must work as a filter.
			var added []uint64
			for key := range uint64(60) {
				if filter.AddHash(key) == nil {
					added = append(added, key)
				}
			}
			compact := restored(t, filter.Compact())
			if err := filter.Merge(compact); err != nil && !errors.Is(err, segmented.ErrFull) {
				t.Fatal(err)
			}
			filter = restored(t, filter)
			for _, key := range added {
				if !filter.ContainsHash(key) || !filter.DeleteHash(key) || !compact.DeleteHash(key) {
					t.Fatalf("key %d is lost", key)
				}
			}
			filter.Clear()
		}
	})
}
