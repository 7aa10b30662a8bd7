package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// cache is what the two caches have in common.
type cache interface {
	Get(key string) (struct{}, bool)
	Set(key string, value struct{}, cost int64) bool
	Wait()
	Close()
}

type cuckooCache = cachefilter.Cache[string, struct{}]

// A contender is a cache, and the guard behind it, if any.
type contender struct {
	name  string
	cache cache
	guard *guard.Guard[string]
}

func compare(opts options, stdin io.Reader, status *progress) (*report, error) {
	w, err := loadWorkload(opts, stdin, status)
	if err != nil {
		return nil, err
	}
	keys := len(w.trace.Keys)
	if opts.sizes == nil {
		opts.sizes = slices.Compact([]int{max(keys/100, 1), max(keys/10, 1)})
	}
	r := &report{Workload: w.name, Synthetic: w.synthetic, Requests: w.len(), UniqueKeys: int64(keys) + w.absent, AbsentRequests: w.absent}

	guards := []*guard.Guard[string]{nil}
	if w.absent > 0 {
		g, err := newGuard(w.trace.Keys)
		if err != nil {
			return nil, err
		}
		defer g.Close()
		guards = append(guards, g)
	}
	for _, size := range opts.sizes {
		bare, err := ristretto.NewCache(&ristretto.Config[string, struct{}]{
			// As ristretto's documentation advises, for the entries it can get.
			NumCounters: 10 * int64(min(size, max(keys, 1000))), BufferItems: 64,
			MaxCost: int64(size), IgnoreInternalCost: true,
		})
		if err != nil {
			return nil, err
		}
		r.Results = append(r.Results, contender{"ristretto", bare, nil}.replay(w, size, status))
		for i, g := range guards {
			ours, err := cachefilter.New(cachefilter.Config[string, struct{}]{MaxCost: int64(size)})
			if err != nil {
				return nil, err
			}
			name := [...]string{"cuckoocache", "cuckoocache+guard"}[i]
			r.Results = append(r.Results, contender{name, ours, g}.replay(w, size, status))
		}
	}
	return r, nil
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

// replay runs Get for each request, and Set and Wait after a miss of a key that
// exists. It closes the cache.
func (c contender) replay(w *workload, size int, status *progress) result {
	defer c.cache.Close()
	r := result{Cache: c.name, Size: size}
	filtered, _ := c.cache.(*cuckooCache)
	var done, shortcuts int64
	for key, exists := range w.requests() {
		if done++; done%4096 == 0 {
			status.show(fmt.Sprintf("%s, size %d: %d%%", c.name, size, 100*done/w.len()))
		}
		if _, ok := c.cache.Get(key); ok {
			r.Hits++
			continue
		}
		if filtered != nil && !filtered.MayContain(key) {
			shortcuts++
		}
		if c.ruledOut(key) {
			r.LoadsSaved++
			continue
		}
		r.BackendLoads++
		if exists {
			c.cache.Set(key, struct{}{}, 1)
			c.cache.Wait()
		}
	}
	r.HitRatio = float64(r.Hits) / float64(done)
	if filtered != nil {
		r.Filter = &filterResult{Shortcuts: shortcuts, FalsePositives: done - r.Hits - shortcuts, Bytes: filtered.Stats().Filter.Bytes}
		if c.guard != nil {
			r.Filter.Bytes += c.guard.Stats().Bytes
		}
	}
	r.LookupNanos = c.timeLookups(w)
	return r
}

func (c contender) ruledOut(key string) bool { return c.guard != nil && c.guard.Absent(key) }

// timeLookups returns the best mean time of a lookup in the warm cache, over an
// even sample of the requests.
func (c contender) timeLookups(w *workload) float64 {
	const leastSample, sampleSize, timingBudget = 1000, 200_000, 40 * time.Millisecond
	var sample []string
	i, stride := int64(0), w.len()/sampleSize+1
	for key := range w.requests() {
		if i++; i%stride == 0 {
			sample = append(sample, key)
		}
	}
	sample = slices.Repeat(sample, leastSample/len(sample)+1)

	best := time.Duration(math.MaxInt64)
	for began := time.Now(); time.Since(began) < timingBudget; {
		start := time.Now()
		for _, key := range sample {
			if _, ok := c.cache.Get(key); !ok {
				c.ruledOut(key)
			}
		}
		best = min(best, time.Since(start))
	}
	return float64(best) / float64(len(sample))
}
