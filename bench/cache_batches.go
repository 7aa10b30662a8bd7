package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
)

// A slowStore answers a query of any number of keys in a millisecond, on a pool of 32 connections.
type slowStore struct {
	pool    chan struct{}
	queries atomic.Int64
}

func (s *slowStore) loadMany(ctx context.Context, keys []string) (map[string]int, error) {
	s.pool <- struct{}{}
	defer func() { <-s.pool }()
	s.queries.Add(1)
	time.Sleep(time.Millisecond)
	return loadAll(ctx, keys)
}

func (s *slowStore) load(ctx context.Context, key string) (int, error) {
	values, err := s.loadMany(ctx, []string{key})
	return values[key], err
}

// batches shows what MaxBatch is for, which a loader that returns at once cannot.
func (s *suite) batches() (string, error) {
	store, n := &slowStore{pool: make(chan struct{}, 32)}, s.scaled(2000)
	config := asService
	config.maxCost = s.scaled(100_000)
	withMaxBatch := func(maxBatch int) cache[string] {
		c := ourConfig[string](config)
		c.Load, c.LoadMany, c.MaxBatch = nil, store.loadMany, maxBatch
		return adapt(must(cachefilter.New(c)))
	}
	rival := otter.Must(otterOptions[string](config))
	tr := trial{suite: s, caches: field[string]{withMaxBatch(bulkSize), withMaxBatch(0), adaptOtter(rival).withLoad(func(ctx context.Context, key string) bool {
		return must(rival.Get(ctx, key, otter.LoaderFunc[string, int](store.load))) == 1
	})}}
	defer tr.caches.close()

	load := loads(context.Background())
	t := newTable("a query takes 1 ms, on 32 connections", "MaxBatch 100", "no MaxBatch", "otter")
	t.numbers(fmt.Sprint(n, " misses at once: queries"), tr.medians(tr.fresh(2000), func(c cache[string], keys []string) float64 {
		store.queries.Store(0)
		timeOn(c, n, keys, load)
		return float64(store.queries.Load())
	})...)
	t.numbers("ms until all are answered", each(tr.time(n, tr.fresh(2000), load), func(ns float64) float64 { return ns * float64(n) / 1e6 })...)
	t.numbers("a lone miss, ms", each(tr.time(1, tr.fresh(20), load), func(ns float64) float64 { return ns / 1e6 })...)
	return t.String(), nil
}
