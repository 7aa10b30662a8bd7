package policy

import (
	"runtime"
	"slices"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// heldBytes closes the policy, and returns the memory that this frees.
func heldBytes(p *Policy) int {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // sync.Pool lets go in the second
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before := heap()
	p.Close()
	defer runtime.KeepAlive(p)
	return before - heap()
}

func TestSmallCacheIsSmall(t *testing.T) {
	s := newStore(t, 100)
	s.serve(testseed.Rand(t), 20_000, 0, 300)
	if bytes := heldBytes(s.policy); bytes > 7000 {
		t.Errorf("the policy holds %d bytes", bytes)
	}
}

func TestMemoryIsGivenBackAfterAMassDelete(t *testing.T) {
	const n = 20_000
	s := newStore(t, n)
	s.serve(testseed.Rand(t), 5*n, 0, 2*n)
	for key := range 2 * n {
		if s.delete(key); key == n {
			for range n / chunkSlots / 2 { // leaves a sweep under way
				s.policy.Pause(func() { s.policy.takeDepartures(); s.policy.sweep() })
			}
		}
	}
	s.checkAccounts(t)
	if bytes := heldBytes(s.policy); bytes > 16_000 {
		t.Errorf("the policy holds %d bytes", bytes)
	}
}

func TestChurnInACacheThatNeverFillsDoesNotGrowTheQueues(t *testing.T) {
	const n = 2000
	rng := testseed.Rand(t)
	s := newStore(t, 100*n)
	s.fill(0, n, 1)
	for range 30 * n {
		key := rng.IntN(n)
		s.delete(key)
		if s.set(key, 1); s.policy.queued() > 2*n {
			t.Fatalf("%d IDs are queued for %d entries", s.policy.queued(), n)
		}
	}
	s.checkAccounts(t)
}

func TestQueueKeepsItsOrderThroughSweeps(t *testing.T) {
	rng := testseed.Rand(t)
	s := newStore(t, 0)
	var q queue
	var keys []int // those still stored, oldest first
	for key := range 20_000 {
		switch op := rng.IntN(10); {
		case op < 5:
			s.put(key, int64(1+key%5))
			q.push(entry{s.node(key).ID, s.node(key).Cost(), usage{score: stamp(key)}})
			keys = append(keys, key)
		case op == 5:
			q.sweep(s)
		case len(keys) == 0:
		case op < 8:
			i := rng.IntN(len(keys))
			s.delete(keys[i])
			keys = slices.Delete(keys, i, i+1)
		default:
			if n, got := q.pop(s); n != nil {
				if n != s.node(keys[0]) || got.score != stamp(keys[0]) {
					t.Fatalf("popped key %d, want %d", got.score, keys[0])
				}
				s.delete(keys[0])
				keys = keys[1:]
			}
		}
	}
	for range 2 {
		for more := true; more; {
			more = q.sweep(s)
		}
	}
	if q.len != len(keys) || len(q.ids()) != q.len || int64(q.cost+0.5) != s.cost {
		t.Errorf("%d IDs of cost %v, want %d of cost %d", q.len, q.cost, len(keys), s.cost)
	}
}
