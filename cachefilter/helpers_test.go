package cachefilter

import (
	"bytes"
	"log/slog"
	"runtime"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newCache[K comparable, V any](tb testing.TB, config Config[K, V]) *Cache[K, V] {
	tb.Helper()
	c, err := New(config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Close)
	return c
}

func wantValue[K, V comparable](tb testing.TB, c *Cache[K, V], key K, want V) {
	tb.Helper()
	if got, ok := c.Get(key); !ok || got != want {
		tb.Fatalf("Get(%v) = %v, %v; want %v", key, got, ok, want)
	}
}

func wantMiss[K comparable, V any](tb testing.TB, c *Cache[K, V], key K) {
	tb.Helper()
	if got, ok := c.Get(key); ok {
		tb.Fatalf("Get(%v) = %v; want a miss", key, got)
	}
}

// wantAtRest waits, and then checks the budget and the cache's structure.
func wantAtRest[K comparable, V any](tb testing.TB, c *Cache[K, V]) {
	tb.Helper()
	c.Wait()
	if left := c.RemainingCost(); left < 0 {
		tb.Errorf("%d over budget after Wait", -left)
	}
	if err := c.store.Verify(); err != nil {
		tb.Error(err)
	}
}

func setRange(c *Cache[int, int], from, to int, cost int64) {
	for key := from; key < to; key++ {
		c.Set(key, key, cost)
	}
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool, such as ristretto's, lets go at the second
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }
