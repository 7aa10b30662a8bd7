package cachefilter

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"
)

// eachSize runs op, on -cpu goroutines, in full caches that are set up as a
// service would have them. The cache starts with keys[:len(keys)/4], and op is
// given each number once. A loop over all the keys misses three times in four.
func eachSize(b *testing.B, op func(c *Cache[string, int], keys []string, i int)) {
	for _, entries := range []int{1 << 13, 1 << 20} {
		var keys []string
		var taken atomic.Int64
		var c *Cache[string, int]
		b.Run(fmt.Sprint(entries), func(run *testing.B) {
			if c == nil {
				keys = make([]string, 4*entries)
				for i := range keys {
					keys[i] = fmt.Sprintf("user:%011d", i)
				}
				c = newCache(b, Config[string, int]{MaxCost: int64(entries), TTL: time.Hour, Metrics: true,
					Load: func(context.Context, string) (int, error) { return 1, nil }})
				for _, key := range keys[:entries] {
					c.Set(key, 1, 1)
				}
				c.Wait()
			}
			run.ReportAllocs()
			run.ResetTimer()
			run.RunParallel(func(pb *testing.PB) {
				const block = 256
				for i := 0; pb.Next(); i++ {
					if i%block == 0 {
						i = int(taken.Add(block))
					}
					op(c, keys, i)
				}
			})
			c.Wait()
		})
	}
}

func cachedKey(keys []string, i int) string { return keys[i&(len(keys)/4-1)] }
func anyKey(keys []string, i int) string    { return keys[i&(len(keys)-1)] }

func BenchmarkHit(b *testing.B) {
	eachSize(b, func(c *Cache[string, int], keys []string, i int) { c.Get(cachedKey(keys, i)) })
}

func BenchmarkMiss(b *testing.B) {
	eachSize(b, func(c *Cache[string, int], keys []string, i int) { c.Get(cachedKey(keys[len(keys)/2:], i)) })
}

func BenchmarkUpdate(b *testing.B) {
	eachSize(b, func(c *Cache[string, int], keys []string, i int) { c.Set(cachedKey(keys, i), i, 1) })
}

func BenchmarkCompute(b *testing.B) {
	eachSize(b, func(c *Cache[string, int], keys []string, i int) {
		c.Compute(cachedKey(keys, i), func(n int, _ bool) (int, Op) { return n + 1, Store })
	})
}

func BenchmarkInsert(b *testing.B) {
	eachSize(b, func(c *Cache[string, int], keys []string, i int) { c.Set(anyKey(keys, i), i, 1) })
}

func BenchmarkLoad(b *testing.B) {
	ctx := b.Context()
	eachSize(b, func(c *Cache[string, int], keys []string, i int) { _, _ = c.GetOrLoad(ctx, anyKey(keys, i)) })
}
