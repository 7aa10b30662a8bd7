package stress

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/segmented"
)

// An op is one call, with its result.
type op struct {
	kind  string
	key   int
	value int
	ok    bool
}

// A history records calls on a logical clock.
type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	ops   []porcupine.Operation
}

func (h *history) record(call func() op) op {
	start := h.clock.Add(1)
	o := call()
	h.add(o, start)
	return o
}

func (h *history) add(o op, start int64) {
	end := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: o, Call: start, Return: end})
}

// checkHistories records short histories until the time is up, and checks that
// the calls on each key have a legal order. newClient is called for each
// history, and what it returns for each of the goroutines.
func checkHistories[S comparable](t *testing.T, next func(S, op) (bool, S), setUp func(*history) (client func(*rand.Rand), tearDown func())) {
	t.Helper()
	model := porcupine.Model{
		Init: func() any { return *new(S) },
		Step: func(state, input, _ any) (bool, any) { return next(state.(S), input.(op)) },
		Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
			byKey := make([][]porcupine.Operation, historyKeys)
			for _, o := range all {
				byKey[o.Input.(op).key] = append(byKey[o.Input.(op).key], o)
			}
			return slices.DeleteFunc(byKey, func(ops []porcupine.Operation) bool { return ops == nil })
		},
	}
	rounds, ops := 0, 0
	for end := scenarioEnd(); rounds == 0 || time.Now().Before(end); rounds++ {
		var h history
		var wg sync.WaitGroup
		client, tearDown := setUp(&h)
		for id := range 4 {
			wg.Go(func() { client(newRand(4*rounds + id)) })
		}
		wg.Wait()
		tearDown()
		if ops += len(h.ops); !porcupine.CheckOperations(model, h.ops) {
			t.Fatalf("-seed %d, round %d: no legal order for %v", *seed, rounds, h.ops)
		}
	}
	t.Logf("-seed %d: %d histories, %d operations", *seed, rounds, ops)
}

const historyKeys = 48

func TestFilterHistories(t *testing.T) {
	checkSetHistories(t, func() hashSet {
		return newFilter(t, segmented.Config{Capacity: 2, MaxCapacity: 8, FingerprintBits: 11, BucketSize: 2})
	})
}

func TestTableHistories(t *testing.T) {
	checkSetHistories(t, func() hashSet { return newTable(t, 24) })
}

// The model is one-sided: a key with an outstanding add must be found, and any
// other may be.
func checkSetHistories(t *testing.T, newSet func() hashSet) {
	next := func(copies int, o op) (bool, int) {
		switch {
		case o.kind == "add" && o.ok:
			return true, copies + 1
		case o.kind == "delete":
			return o.ok && copies > 0, copies - 1
		default:
			return o.kind == "add" || o.ok || copies == 0, copies
		}
	}
	atEachProcs(t, func(t *testing.T) {
		checkHistories(t, next, func(h *history) (func(*rand.Rand), func()) {
			f := newSet()
			return func(rng *rand.Rand) {
				var mine []int
				for range 200 {
					switch key := rng.IntN(historyKeys); {
					case rng.IntN(2) == 0:
						h.record(func() op { return op{kind: "contains", key: key, ok: f.ContainsHash(uint64(key))} })
					case len(mine) > 0 && rng.IntN(3) == 0:
						key, mine = mine[0], mine[1:]
						h.record(func() op { return op{kind: "delete", key: key, ok: f.DeleteHash(uint64(key))} })
					case h.record(func() op { return op{kind: "add", key: key, ok: f.AddHash(uint64(key)) == nil} }).ok:
						mine = append(mine, key)
					}
				}
			}, func() {}
		})
	})
}

// A cell is the model of one key. Every value is unique, and 0 is none.
type cell struct {
	value   int
	loading int // the load that may still be stored
}

// A load shows as two operations: it begins on a miss, and later lands, unless
// a write came between. Nothing is evicted, so the model is exact.
func nextCell(c cell, o op) (bool, cell) {
	switch o.kind {
	case "set":
		return true, cell{value: o.value}
	case "del":
		return true, cell{}
	case "begin":
		return c == cell{}, cell{loading: o.value}
	case "land":
		if c.loading == o.value {
			c = cell{value: o.value}
		}
		return true, c
	case "getOrLoad": // a hit, or a share in the current load
		return c.value == o.value || c.loading == o.value, c
	default:
		return c.value == o.value, c
	}
}

type callStart struct{}

func TestCacheHistories(t *testing.T) {
	atEachProcs(t, func(t *testing.T) {
		checkHistories(t, nextCell, func(h *history) (func(*rand.Rand), func()) {
			var values atomic.Int64
			c := newCache(t, cachefilter.Config[int, int]{MaxCost: 1000, Load: func(ctx context.Context, key int) (int, error) {
				value, caller := int(values.Add(1)), ctx.Value(callStart{}).(*loadingCall)
				h.add(op{kind: "begin", key: key, value: value}, caller.start)
				runtime.Gosched()
				caller.loaded, caller.loaderReturned = value, h.clock.Add(1)
				return value, nil
			}})
			return func(rng *rand.Rand) {
				for range 100 {
					cacheCall(h, c, rng, int(values.Add(1)))
				}
			}, c.Close
		})
	})
}

// A loadingCall is filled in by the loader, if the call starts a load.
type loadingCall struct {
	start, loaderReturned int64
	loaded                int
}

func cacheCall(h *history, c *cachefilter.Cache[int, int], rng *rand.Rand, value int) {
	switch key := rng.IntN(3); rng.IntN(5) {
	case 0:
		h.record(func() op { c.Set(key, value, 0); return op{kind: "set", key: key, value: value} })
	case 1:
		h.record(func() op { c.Del(key); return op{kind: "del", key: key} })
	case 2:
		h.record(func() op { got, _ := c.Get(key); return op{kind: "get", key: key, value: got} })
	default:
		call := &loadingCall{start: h.clock.Add(1)}
		got, _ := c.GetOrLoad(context.WithValue(context.Background(), callStart{}, call), key)
		h.add(op{kind: "getOrLoad", key: key, value: got}, call.start)
		if call.loaded != 0 {
			h.add(op{kind: "land", key: key, value: call.loaded}, call.loaderReturned)
		}
	}
}
