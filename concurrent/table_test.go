package concurrent_test

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/concurrent"
)

func Example() {
	table, err := concurrent.New(1000)
	if err != nil {
		log.Fatal(err)
	}
	alice := xxhash.Sum64String("alice")
	if err := table.Add(alice); err != nil {
		log.Fatal(err)
	}
	fmt.Println(table.Contains(alice), table.Len())
	table.Delete(alice)
	fmt.Println(table.Contains(alice), table.Len())
	// Output:
	// true 1
	// false 0
}

func TestCapacityOutOfRange(t *testing.T) {
	for _, capacity := range []int{-1, 0, concurrent.MaxCapacity + 1} {
		if _, err := concurrent.New(capacity); err == nil {
			t.Errorf("capacity %d was accepted", capacity)
		}
	}
}

func TestFullTableKeepsWhatItAccepted(t *testing.T) {
	for _, capacity := range []int{1, 2, 9, 100, 1025, 300_000} {
		table, err := concurrent.New(capacity)
		if err != nil {
			t.Fatal(err)
		}
		n := uint64(0)
		for err = table.Add(n); err == nil; err = table.Add(n) {
			n++
		}
		if !errors.Is(err, concurrent.ErrFull) || n < uint64(capacity) || table.Len() != int(n) {
			t.Fatalf("capacity %d: hash %d: %v; Len = %d", capacity, n, err, table.Len())
		}
		var wg sync.WaitGroup
		for worker := range uint64(4) {
			wg.Go(func() {
				for hash := worker; hash < n; hash += 4 {
					if !table.Contains(hash) || !table.Delete(hash) {
						t.Errorf("capacity %d: hash %d is lost", capacity, hash)
					}
				}
			})
		}
		wg.Wait()
		if table.Len() != 0 {
			t.Errorf("capacity %d: Len = %d", capacity, table.Len())
		}
	}
}

func TestStatsDescribeTheTable(t *testing.T) {
	const n, probes = 50_000, 2_000_000
	table, found := filled(t, n, n), 0
	for hash := range uint64(probes) {
		if table.Contains(n + hash) {
			found++
		}
	}
	s := table.Stats()
	if s.Len != n || s.Segments != 1 || s.LoadFactor < 0.94 || 8*s.Bytes > 18*n || s.FalsePositiveRate > 0.00012 {
		t.Errorf("%+v", s)
	}
	if want := s.FalsePositiveRate * probes; math.Abs(float64(found)-want) > 6*math.Sqrt(want) {
		t.Errorf("%d false positives, want about %.0f", found, want)
	}
}

func TestSmallTableIsSmall(t *testing.T) {
	if s := filled(t, 16, 16).Stats(); s.Bytes > 400 {
		t.Errorf("%+v", s)
	}
}

func TestTableAtItsCapacityTakesEndlessChurn(t *testing.T) {
	for _, capacity := range []uint64{1, 16, 100, 5000} {
		table := filled(t, int(capacity), int(capacity))
		for oldest := range uint64(100_000) {
			if !table.Contains(oldest) || !table.Delete(oldest) || table.Add(oldest+capacity) != nil {
				t.Fatalf("hash %d was lost, or the next refused: %+v", oldest, table.Stats())
			}
		}
	}
}

func TestATableRefusesToBeEncoded(t *testing.T) {
	table := filled(t, 10, 10)
	for _, held := range []any{table, *table, struct{ Seen concurrent.Table }{*table}} {
		_, jsonErr := json.Marshal(held)
		gobErr := gob.NewEncoder(io.Discard).Encode(held)
		if jsonErr == nil || !strings.Contains(jsonErr.Error(), "segmented.Filter") || gobErr == nil {
			t.Errorf("a %T: json gives %v, and gob %v", held, jsonErr, gobErr)
		}
	}
	for _, text := range []string{`{}`, `""`} {
		if json.Unmarshal([]byte(text), new(concurrent.Table)) == nil {
			t.Errorf("%s was taken for a table", text)
		}
	}
}
