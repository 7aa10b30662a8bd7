package main

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// race runs the contenders in turn, again and again, so that the machine's noise
// falls on all alike. It returns the median ns for each of their ops operations.
func race(rounds, ops int, contenders ...func()) []float64 {
	times := make([][]float64, len(contenders))
	runtime.GC()
	for range rounds {
		for i, run := range contenders {
			times[i] = append(times[i], timed(ops, run))
		}
	}
	medians := make([]float64, len(contenders))
	for i := range medians {
		medians[i] = quantile(times[i], 0.5)
	}
	return medians
}

func timed(ops int, run func()) float64 {
	start := time.Now()
	run()
	return float64(time.Since(start)) / float64(ops)
}

func quantile(samples []float64, q float64) float64 {
	slices.Sort(samples)
	return samples[int(q*float64(len(samples)))]
}

// count returns how many keys pass. It inlines, so a contender's call is direct,
// and it does not branch on the answer. Most functions that make contenders are
// marked noinline, since Go inlines nothing into a closure that it has copied.
func count[K any](keys []K, pass func(K) bool) (n int) {
	for _, key := range keys {
		one := 0
		if pass(key) {
			one = 1
		}
		n += one
	}
	return n
}

// inParallel gives each goroutine an equal part of [0, ops).
func inParallel(goroutines, ops int, work func(from, to int)) {
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() { work(g*ops/goroutines, (g+1)*ops/goroutines) })
	}
	wg.Wait()
}

// tails returns the 99.9th percentile of each kind of latency.
func tails(ops int, read, write func(i int)) (reads, writes float64) {
	runtime.GC()
	allReads, allWrites := latencies(ops, read, write)
	return quantile(allReads, 0.999), quantile(allWrites, 0.999)
}

// latencies times ops reads one by one, beside a goroutine that writes all the
// time. Each time is in ns, and includes one reading of the clock.
func latencies(ops int, read, write func(i int)) (reads, writes []float64) {
	var done atomic.Bool
	var wg sync.WaitGroup
	sample := func(do func(int), more func(i int) bool) []float64 {
		samples := make([]float64, 0, ops)
		for i, last := 0, time.Now(); more(i); i++ {
			do(i)
			now := time.Now()
			if len(samples) < ops {
				samples = append(samples, float64(now.Sub(last)))
			}
			last = now
		}
		return samples
	}
	writing := make(chan struct{})
	wg.Go(func() {
		close(writing)
		writes = sample(write, func(i int) bool { return i == 0 || !done.Load() })
	})
	<-writing
	reads = sample(read, func(i int) bool { return i < ops })
	done.Store(true)
	wg.Wait()
	return reads, writes
}

// heapOf returns how much the live heap grows during build.
func heapOf(build func()) float64 {
	live := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties sync.Pools
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	before := live()
	build()
	return live() - before
}
