package main

import (
	"context"
	"iter"
	"sync"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/internal/lru"
)

// cache is what the caches have in common.
type cache interface {
	Get(key string) (struct{}, bool)
	Set(key string, value struct{}, cost int64) bool
	Wait()
	Close()
}

// A contender is a kind of cache, and the guard behind it, if any.
type contender struct {
	name  string
	open  func(size, entries int64) (cache, error)
	guard *guard.Guard[string]
}

func ristrettoConfig(size, entries int64) *ristretto.Config[string, struct{}] {
	// As ristretto's documentation advises.
	return &ristretto.Config[string, struct{}]{NumCounters: 10 * entries, BufferItems: 64, MaxCost: size, IgnoreInternalCost: true}
}

func openRistretto(size, entries int64) (cache, error) {
	return ristretto.NewCache(ristrettoConfig(size, entries))
}

func openFilteredRistretto(size, entries int64) (cache, error) {
	return cachefilter.NewRistretto(ristrettoConfig(size, entries))
}

func openCuckoocache(size, _ int64) (cache, error) {
	return cachefilter.New(cachefilter.Config[string, struct{}]{MaxCost: size})
}

// lockedLRU has the mutex that a shared LRU needs, so that its lookups are timed fairly.
type lockedLRU struct {
	mu   sync.Mutex
	keys *lru.Cache[string]
}

func openLRU(size, _ int64) (cache, error) { return &lockedLRU{keys: lru.New[string](size)}, nil }

func (c *lockedLRU) Get(key string) (struct{}, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return struct{}{}, c.keys.Get(key)
}

func (c *lockedLRU) Set(key string, _ struct{}, cost int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keys.Set(key, cost)
	return true
}

func (*lockedLRU) Wait()  {}
func (*lockedLRU) Close() {}

// contenders includes one with the guard, unless that is nil.
func contenders(g *guard.Guard[string]) []contender {
	all := []contender{{"ristretto", openRistretto, nil}, {"cuckoocache", openCuckoocache, nil}}
	if g != nil {
		all = append(all, contender{"cuckoocache+guard", openCuckoocache, g})
	}
	return append(all, contender{"ristretto+filter", openFilteredRistretto, nil}, contender{"LRU", openLRU, nil})
}

func (c contender) ruledOut(key string) bool { return c.guard != nil && c.guard.Absent(key) }

// filterBytes returns the size of the cache's filter and the guard's.
func (c contender) filterBytes(opened cache) (bytes int) {
	switch opened := opened.(type) {
	case *cachefilter.Cache[string, struct{}]:
		bytes = opened.Stats().Filter.Bytes
	case *cachefilter.Ristretto[string, struct{}]:
		bytes = opened.FilterStats().Bytes
	}
	if c.guard != nil {
		bytes += c.guard.Stats().Bytes
	}
	return bytes
}

func newGuard(keys []string) (*guard.Guard[string], error) {
	g, err := guard.New(guard.Config[string]{Source: guard.SoleWriter(func(context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for _, key := range keys {
				if !yield(key, nil) {
					return
				}
			}
		}
	})})
	if err != nil {
		return nil, err
	}
	return g, g.Ready(context.Background())
}
