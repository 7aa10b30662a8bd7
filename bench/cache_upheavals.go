package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// upheavals measures what the rare, large events cost those who are not part of them.
func (s *suite) upheavals() (string, error) {
	peers := s.chosen(oursAndOtter)
	return comparison("with a TTL and metrics", namesOf(peers), slices.Concat(
		s.compare(asService, peers, s.sizesOr(2_000_000), []workload{
			alone("longest Set during a shrink to a tenth, ms", stallBeside(func(c cache[string], n int) { c.resize(n / 10) })),
			alone("longest Set while the entries grow tenfold to this, ms", stallOfGrowth),
		}),
		s.compare(asService, peers, s.sizesOr(12_000_000), []workload{alone("longest Set while it fills from empty, ms", stallOfFilling)}),
		s.compare(asService, peers, s.sizesOr(1_000_000), []workload{
			alone("longest Set in a quiet half second, ms", stallBeside(func(_ cache[string], n int) { time.Sleep(time.Duration(n) * 500) })),
			alone("longest Set beside GetOrLoadMany of 200,000 keys, ms", stallBeside(func(c cache[string], n int) {
				c.loadMany(context.Background(), stringKeys(span(2*absent, n/5)))
			})),
			alone("longest Set beside DeleteFunc of half the keys, ms", stallBeside(func(c cache[string], _ int) {
				c.deleteFunc(func(key string) bool { return key[keySize-1]%2 == 0 })
			})),
			alone("longest Set beside Hottest, ms", stallBeside(func(c cache[string], _ int) { length(c.hottest) })),
			alone("one cycle of the garbage collector, ms", collection),
			alone("memory left after all are deleted, %", leftAfterDeletion),
			alone("memory left after all expire, %", leftAfterExpiry),
		}),
		s.compare(asService, peers, s.sizesOr(100), []workload{
			alone("a full cache, KB", func(p cachePeer[string], s setup) float64 { kb, _ := footprint(p, s); return kb }),
			alone("its goroutines while idle", func(p cachePeer[string], s setup) float64 { _, n := footprint(p, s); return n }),
		}))), nil
}

// longest returns the ms of the slowest call of do, which says whether to go on.
func longest(do func(i int) bool) float64 {
	var worst time.Duration
	for i, last, more := 0, time.Now(), true; more; i++ {
		more = do(i)
		now := time.Now()
		worst, last = max(worst, now.Sub(last)), now
	}
	return float64(worst) / float64(time.Millisecond)
}

// stallBeside times Sets of new keys while another goroutine causes an event and waits for its end.
func stallBeside(event func(c cache[string], entries int)) func(cachePeer[string], setup) float64 {
	return func(p cachePeer[string], s setup) float64 {
		c, keys := filledCache(p, s), stringKeys(span(absent, s.maxCost))
		defer c.close()
		runtime.GC()
		var over atomic.Bool
		var wg sync.WaitGroup
		defer wg.Wait()
		return longest(func(i int) bool {
			if i == 0 {
				wg.Go(func() { event(c, s.maxCost); c.wait(); over.Store(true) })
			}
			c.set(keys[i%len(keys):][:1])
			return !over.Load()
		})
	}
}

// stallOfGrowth replaces values of cost 10 by values of cost 1.
func stallOfGrowth(p cachePeer[string], s setup) float64 {
	s.meanCost = 1
	c, keys := p.open(s), stringKeys(span(absent, s.maxCost*5/4))
	defer c.close()
	for _, key := range stringKeys(span(0, s.maxCost/8)) {
		c.put(key, 10)
	}
	c.wait()
	return longest(func(i int) bool { c.put(keys[i], 1); return i+1 < len(keys) })
}

// stallOfFilling leaves out the garbage collector, whose work would hide that of the cache.
func stallOfFilling(p cachePeer[string], s setup) float64 {
	c, keys := p.open(s), stringKeys(span(0, s.maxCost))
	defer c.close()
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	return longest(func(i int) bool { c.set(keys[i:][:1]); return i+1 < len(keys) })
}

func collection(p cachePeer[string], s setup) float64 {
	c := filledCache(p, s)
	defer c.close()
	churn(c, s.maxCost/4)
	return race(defaultRounds, 1e6, runtime.GC)[0]
}

func leftAfterDeletion(p cachePeer[string], s setup) float64 {
	return leftAfter(p, s, func(c cache[string]) { c.del(stringKeys(span(0, s.maxCost))) })
}

// leftAfterExpiry gives the values several times as long as the filling takes.
func leftAfterExpiry(p cachePeer[string], s setup) float64 {
	s.ttl = time.Duration(s.maxCost) * 4 * time.Microsecond
	return leftAfter(p, s, func(c cache[string]) {
		for end := time.Now().Add(2 * s.ttl); c.entries() > 0 && time.Now().Before(end); {
			time.Sleep(s.ttl / 20)
		}
	})
}

// leftAfter returns the percentage of a full cache's memory that stays once it is emptied.
func leftAfter(p cachePeer[string], s setup, empty func(cache[string])) float64 {
	var c cache[string]
	full := heapOf(func() { c = filledCache(p, s) })
	defer c.close()
	return 100 * (full + heapOf(func() { empty(c); c.wait() })) / full
}

// footprint returns the mean heap and goroutines of many small caches that have been evicting.
func footprint(p cachePeer[string], s setup) (kilobytes, goroutines float64) {
	const many, settle = 100, 100 * time.Millisecond
	time.Sleep(settle)
	caches, before := make(field[string], many), runtime.NumGoroutine()
	defer caches.close()
	bytes := heapOf(func() {
		for i := range caches {
			caches[i] = filledCache(p, s)
			churn(caches[i], 10*s.maxCost)
		}
		time.Sleep(settle)
	})
	return bytes / many / 1000, float64(runtime.NumGoroutine()-before) / many
}
