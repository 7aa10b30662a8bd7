package concurrent_test

import (
	"fmt"
	"testing"

	"github.com/cuckoocache/cuckoocache/concurrent"
)

// filled returns a table that holds the hashes below n.
func filled(tb testing.TB, capacity, n int) *concurrent.Table {
	tb.Helper()
	table, err := concurrent.New(capacity)
	for hash := 0; hash < n && err == nil; hash++ {
		err = table.Add(uint64(hash))
	}
	if err != nil {
		tb.Fatal(err)
	}
	return table
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		filled(b, 16, 0)
	}
}

func BenchmarkContains(b *testing.B) {
	for _, n := range []int{1 << 10, 1 << 20} {
		b.Run(fmt.Sprint("hashes=", n), func(b *testing.B) {
			table := filled(b, n, n)
			for i := 0; b.Loop(); i++ {
				table.Contains(uint64(i & (2*n - 1)))
			}
		})
	}
}

func BenchmarkDeleteThenAdd(b *testing.B) {
	const capacity = 10_000
	for _, percent := range []int{50, 80, 90, 100} {
		b.Run(fmt.Sprint("full=", percent), func(b *testing.B) {
			n := capacity * percent / 100
			table := filled(b, capacity, n)
			for oldest := uint64(0); b.Loop(); oldest++ {
				if !table.Delete(oldest) || table.Add(oldest+uint64(n)) != nil {
					b.Fatal("a hash was lost or refused")
				}
			}
		})
	}
}
