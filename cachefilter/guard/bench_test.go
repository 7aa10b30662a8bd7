package guard_test

import (
	"context"
	"testing"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func ready(b *testing.B, source guard.Source[int]) *guard.Guard[int] {
	b.Helper()
	g, err := guard.New(guard.Config[int]{Source: source})
	if err == nil {
		err = g.Ready(b.Context())
	}
	if err != nil {
		b.Fatal(err)
	}
	return g
}

func BenchmarkGuard(b *testing.B) {
	g, ctx := ready(b, &scripted{keys: 100_000}), b.Context()
	defer g.Close()
	query := func(context.Context) error { return nil }
	b.Run("Absent", func(b *testing.B) {
		for key := -1; b.Loop(); key-- {
			g.Absent(key)
		}
	})
	b.Run("CurrentAsOf", func(b *testing.B) {
		for b.Loop() {
			g.CurrentAsOf()
		}
	})
	b.Run("Read alone", func(b *testing.B) {
		for key := -1; b.Loop(); key-- {
			_ = g.Read(ctx, key, query)
		}
	})
	b.Run("Changed", func(b *testing.B) {
		for key := 0; b.Loop(); key++ {
			g.Changed(key)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	const keys = 10_000_000
	for b.Loop() {
		ready(b, &scripted{keys: keys, hints: guard.Hints{Keys: keys}}).Close()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/keys, "ns/key")
}
