package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cuckoocache/cuckoocache/concurrent"
	"github.com/cuckoocache/cuckoocache/internal/segment"
	"github.com/cuckoocache/cuckoocache/segmented"
)

const batchSize = 1024

func (s *suite) filterOperations() (string, error) {
	var c columns
	heads := []string{"ns a key"}
	for _, size := range []int{smallFilter, mediumFilter, largeFilter} {
		n := s.scaled(size)
		heads = append(heads, short(n)+" keys")
		f := must(segmented.New(segmented.Config{Capacity: n}))
		rival := filterFills(&c, f, n)
		s.filterReads(&c, f, rival, n)

		snapshot := must(f.MarshalBinary())
		c.race(3, n,
			operation{"WriteTo", func() { must(f.WriteTo(io.Discard)) }},
			operation{"Read", func() { must(segmented.Read(bytes.NewReader(snapshot))) }})
		c.add("Stats or Len, ns a call", race(11, 1, func() { f.Stats() })[0])
		c.add("Delete, emptying", inChunks(n, keySize, func(keys [][]byte) { segmentedFilter(f).remove(keys) }))
		c.add("Clear, µs a call", timed(1000, f.Clear))
	}
	return c.table(heads...), nil
}

// filterFills leaves f full, and the rival that it returns.
func filterFills(c *columns, f *segmented.Filter, n int) (rival filter) {
	fills := []struct {
		name  string
		empty func()
		add   func([][]byte)
	}{
		{"AddIfAbsent", f.Clear, func(keys [][]byte) { count(keys, func(k []byte) bool { return must(f.AddIfAbsent(k)) }) }},
		{"Add", f.Clear, func(keys [][]byte) { segmentedFilter(f).add(keys) }},
		{"AddBatch", f.Clear, func(keys [][]byte) {
			for block := range slices.Chunk(keys, batchSize) {
				must(f.AddBatch(block))
			}
		}},
		{"panmari's Insert", func() { rival = panmariFilter.open(n) }, func(keys [][]byte) { rival.add(keys) }},
	}
	times := make([][]float64, len(fills))
	for range min(max(8*lookups/n, 1), 9) {
		for i, fill := range fills {
			fill.empty()
			times[i] = append(times[i], inChunks(n, keySize, fill.add))
		}
	}
	for i, fill := range fills {
		c.add(fill.name+", filling", quantile(times[i], 0.5))
	}
	return rival
}

func (s *suite) filterReads(c *columns, f *segmented.Filter, rival filter, n int) {
	single := must(concurrent.New(n))
	inChunks(n, keySize, func(keys [][]byte) {
		count(keys, func(k []byte) bool { return single.Add(xxhash.Sum64(k)) == nil })
	})
	ids := requests(s.scaled(lookups), n, 0.5, false)
	keys, strings, out := byteKeys(ids, keySize), stringKeys(ids), make([]bool, batchSize)
	hashes := each(keys, xxhash.Sum64)
	hashBatches := func() {
		for block := range slices.Chunk(hashes, batchSize) {
			f.ContainsHashBatch(block, out)
		}
	}
	c.race(9, len(keys),
		operation{"ContainsBatch", func() {
			for block := range slices.Chunk(keys, batchSize) {
				f.ContainsBatch(block, out)
			}
		}},
		operation{"panmari's Lookup", func() { rival.contains(keys) }},
		operation{"Contains", func() { segmentedFilter(f).contains(keys) }},
		operation{"ContainsString", func() { count(strings, func(k string) bool { return f.ContainsString(k) }) }},
		operation{"ContainsHash", func() { count(hashes, func(h uint64) bool { return f.ContainsHash(h) }) }},
		operation{"ContainsHashBatch", hashBatches},
		operation{"Count", func() { count(keys, func(k []byte) bool { return f.Count(k) > 0 }) }},
		operation{"concurrent.Table's Contains", func() { count(hashes, func(h uint64) bool { return single.Contains(h) }) }})
	for kernel := range segment.EachKernel {
		c.race(9, len(keys), operation{fmt.Sprint("ContainsHashBatch, ", kernel), hashBatches})
	}
}

func (s *suite) growth() (string, error) {
	t := newTable("growth", "keys", "segments", "bits a key", "false positives", "expected", "p99.9 of Add, µs", "slowest Add, µs")
	for _, c := range []segmented.Config{
		{Capacity: s.scaled(781_250)},
		{Capacity: s.scaled(10_000), MaxCapacity: s.scaled(50_000_000)},
	} {
		f, n := must(segmented.New(c)), max(c.MaxCapacity, 64*c.Capacity)
		var slowest time.Duration
		var overMicros [1000]int // the count of adds by their whole µs
		for id, last := 0, time.Now(); id < n; id++ {
			check(f.AddHash(scramble(id)))
			now := time.Now()
			overMicros[min(now.Sub(last).Microseconds(), 999)]++
			slowest, last = max(slowest, now.Sub(last)), now
		}
		tail := 0
		for seen := 0; seen < n-n/1000; tail++ {
			seen += overMicros[tail]
		}
		stats := f.Stats()
		t.row(fmt.Sprintf("%d times", n/c.Capacity), short(n), fmt.Sprint(stats.Segments), number(8*float64(stats.Bytes)/float64(n)),
			s.hashRate(f), percent(stats.FalsePositiveRate), fmt.Sprint("under ", tail), number(float64(slowest)/1000))
	}
	return t.String(), nil
}
