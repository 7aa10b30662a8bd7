package stress

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// An op is one call, with its result.
type op struct {
	kind  string
	key   int
	value int
	ok    bool
	old   int // what Compute's function was given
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

func (h *history) add(o op, start int64) { h.addSpan(o, start, h.clock.Add(1)) }

func (h *history) addSpan(o op, start, end int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: o, Call: start, Return: end})
}

// checkHistories records short histories until the time is up and the goals are
// reached, and checks that the calls on each key have a legal order. setUp is
// called for each history, and its client on each of the goroutines.
func checkHistories[S comparable](t *testing.T, g goals, next func(S, op) (bool, S), setUp func(*history) (client func(*rand.Rand), tearDown func())) {
	t.Helper()
	model := porcupine.Model{
		Init: func() any { return *new(S) },
		Step: func(state, input, _ any) (bool, any) { return next(state.(S), input.(op)) },
	}
	rounds, ops := 0, 0
	for end := scenarioEnd(); rounds == 0 || !g.over(t, end); rounds++ {
		var h history
		var wg sync.WaitGroup
		client, tearDown := setUp(&h)
		for id := range 4 {
			wg.Go(func() { client(newRand(4*rounds + id)) })
		}
		wg.Wait()
		tearDown()
		for _, ofKey := range h.byKey() {
			if ops += len(ofKey); !porcupine.CheckOperations(model, ofKey) {
				t.Fatalf("-seed %d, round %d: no legal order for\n%s", *seed, rounds, whereStuck(model, ofKey))
			}
		}
	}
	t.Logf("-seed %d: %d histories, %d operations", *seed, rounds, ops)
}

// whereStuck lists the calls around the end of the longest legal order.
func whereStuck(model porcupine.Model, ops []porcupine.Operation) (list string) {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	_, info := porcupine.CheckOperationsVerbose(model, ops, 0)
	placed := 0
	for _, order := range info.PartialLinearizations()[0] {
		placed = max(placed, len(order))
	}
	for _, o := range ops[max(placed-12, 0):min(placed+4, len(ops))] {
		list += fmt.Sprintf("ticks %d to %d: %+v\n", o.Call, o.Return, o.Input)
	}
	return list
}

func (h *history) byKey() map[int][]porcupine.Operation {
	parts := map[int][]porcupine.Operation{}
	for _, o := range h.ops {
		key := o.Input.(op).key
		parts[key] = append(parts[key], o)
	}
	return parts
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
		checkHistories(t, nil, next, func(h *history) (func(*rand.Rand), func()) {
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
