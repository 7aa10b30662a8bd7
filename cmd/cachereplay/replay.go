package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// Ristretto evicts by random sampling, which moves its hit ratio on a short trace
// by a point or two. Such a trace is replayed three times.
const shortTrace = 500_000

func compare(opts options, stdin io.Reader, status *progress) (*report, error) {
	w, err := loadWorkload(opts, stdin, status)
	if err != nil {
		return nil, err
	}
	var g *guard.Guard[string]
	if w.absent > 0 {
		if g, err = newGuard(w.trace.Keys); err != nil {
			return nil, err
		}
		defer g.Close()
	}
	if opts.sizes == nil {
		opts.sizes = w.defaultSizes()
	}
	r := &report{
		Workload: w.name, Synthetic: w.synthetic, FirstKey: w.trace.Keys[0], Costs: opts.layout.Cost != "", Replays: 1,
		Requests: w.len(), UniqueKeys: int64(len(w.trace.Keys)) + w.absent, AbsentRequests: w.absent,
		Skipped: w.trace.Skipped, Joined: w.trace.Joined,
	}
	if w.len() <= shortTrace {
		r.Replays = 3
	}
	for _, size := range opts.sizes {
		for _, c := range contenders(g) {
			row, err := c.medianReplay(w, size, r.Replays, status)
			if err != nil {
				return nil, err
			}
			r.Results = append(r.Results, row)
		}
		if w.equalCosts {
			status.show(fmt.Sprintf("optimum, size %d", size))
			r.Results = append(r.Results, optimum(w, size))
		}
	}
	return r, nil
}

// medianReplay returns the replay whose hits are the median.
func (c contender) medianReplay(w *workload, size int64, replays int, status *progress) (result, error) {
	results, lookupNanos := make([]result, replays), 0.0
	for i := range results {
		opened, err := c.open(size, w.entriesIn(size))
		if err != nil {
			return result{}, err
		}
		results[i] = c.replay(opened, w, func(done int64) {
			status.show(fmt.Sprintf("%s, size %d: %d%%", c.name, size, 100*(int64(i)*w.len()+done)/(int64(replays)*w.len())))
		})
		if i == 0 {
			lookupNanos = c.timeLookups(opened, w.sample)
		}
		opened.Close()
	}
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.Hits, b.Hits) })
	median := results[replays/2]
	median.Size, median.LookupNanos = size, lookupNanos
	return median, nil
}

// replay runs Get for each request, and Set and Wait after a miss of a key that exists.
func (c contender) replay(opened cache, w *workload, showDone func(requests int64)) result {
	r := result{Cache: c.name}
	filter, filtered := opened.(interface{ MayContain(string) bool })
	var done, shortcuts int64
	var hitCost float64
	for request := range w.requests() {
		if done++; done%4096 == 0 {
			showDone(done)
		}
		if _, ok := opened.Get(request.key); ok {
			r.Hits++
			hitCost += float64(request.cost)
			continue
		}
		if filtered && !filter.MayContain(request.key) {
			shortcuts++
		}
		if c.ruledOut(request.key) {
			r.LoadsSaved++
			continue
		}
		r.BackendLoads++
		if request.cost > 0 {
			opened.Set(request.key, struct{}{}, request.cost)
			opened.Wait()
		}
	}
	r.HitRatio, r.ByteHitRatio = float64(r.Hits)/float64(done), hitCost/w.totalCost
	if filtered {
		r.Filter = &filterResult{Shortcuts: shortcuts, FalsePositives: done - r.Hits - shortcuts, Bytes: c.filterBytes(opened)}
	}
	return r
}

// timeLookups returns the best mean time of a lookup in the warm cache.
func (c contender) timeLookups(opened cache, keys []string) float64 {
	const budget = 40 * time.Millisecond
	best := time.Duration(math.MaxInt64)
	for began := time.Now(); best == math.MaxInt64 || time.Since(began) < budget; {
		start := time.Now()
		for _, key := range keys {
			if _, ok := opened.Get(key); !ok {
				c.ruledOut(key)
			}
		}
		best = min(best, time.Since(start))
	}
	return float64(best) / float64(len(keys))
}
