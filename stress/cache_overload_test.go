package stress

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// Through a long outage and a long overload, on a fake clock, the heap must stay in
// proportion to MaxCost, MaxLoads and the callers who are waiting.
func TestMemoryIsBoundedThroughOutageAndOverload(t *testing.T) {
	const (
		valueSize, maxCost, maxLoads = 10 << 10, 2 << 20, 8
		callers, hotKeys             = 20, 100
		limit                        = 3*maxCost + 2<<20
	)
	length := time.Minute
	if testing.Short() {
		length /= 3
	}
	type carried struct{}
	for name, origin := range map[string]func(context.Context) error{
		"outage":   func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"deaf":     func(context.Context) error { time.Sleep(length); return nil },
		"failing":  func(context.Context) error { time.Sleep(50 * time.Millisecond); return errors.New("down") },
		"overload": func(context.Context) error { time.Sleep(200 * time.Millisecond); return nil },
	} {
		for _, maxBatch := range []int{0, 4} {
			seed := testseed.Rand(t).Uint64()
			synctest.Test(t, func(t *testing.T) {
				serial := make(chan struct{}, 1)
				c, err := cachefilter.New(cachefilter.Config[int, []byte]{
					MaxCost: maxCost, MaxLoads: maxLoads, MaxBatch: maxBatch, LoadTimeout: 10 * time.Second,
					RefreshAfter: 100 * time.Millisecond, StaleIfError: time.Hour, TTL: 5 * time.Second, Logger: slog.New(slog.DiscardHandler),
					Cost: func(_ int, value []byte) int64 { return int64(len(value)) },
					OnEvict: func(int, []byte, cachefilter.Cause) {
						serial <- struct{}{}
						time.Sleep(10 * time.Millisecond)
						<-serial
					},
					LoadMany: func(ctx context.Context, keys []int) (map[int][]byte, error) {
						if err := origin(ctx); err != nil {
							return nil, err
						}
						values := map[int][]byte{}
						for _, key := range keys {
							values[key] = make([]byte, valueSize)
						}
						return values, nil
					}})
				if err != nil {
					t.Fatal(err)
				}
				before, end := heapInUse(), time.Now().Add(length)
				var running sync.WaitGroup
				for caller := range uint64(callers) {
					running.Go(func() {
						for rng := rand.New(rand.NewPCG(seed, caller)); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
							ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), carried{}, make([]byte, 2<<10)), 10*time.Millisecond)
							_, _ = c.GetOrLoadMany(ctx, []int{-1, rng.IntN(hotKeys), rng.IntN(hotKeys), rng.Int()})
							if cancel(); rng.IntN(8) == 0 {
								c.Set(rng.IntN(hotKeys), make([]byte, valueSize), 0)
							}
						}
					})
				}
				mostQueued := 0
				for range 5 {
					time.Sleep(length / 5)
					mostQueued = max(mostQueued, c.Stats().QueuedLoads)
					if grew := heapInUse() - before; grew > limit || mostQueued > maxCost/valueSize+callers {
						t.Errorf("%s, batches of %d: the heap grew by %d bytes, and %d loads are queued", name, maxBatch, grew, mostQueued)
					}
				}
				running.Wait()
				if c.Close(); mostQueued == 0 && name != "failing" {
					t.Errorf("%s: no load ever had to queue", name)
				}
				time.Sleep(length)
			})
		}
	}
}

func heapInUse() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}
