package stress

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/segmented"
)

var (
	duration = flag.Duration("duration", 100*time.Millisecond, "how long each scenario runs at least; half of it under -short")
	seed     = flag.Uint64("seed", 1, "seed for the operations")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func scenarioEnd() time.Time {
	if testing.Short() {
		return time.Now().Add(*duration / 2)
	}
	return time.Now().Add(*duration)
}

func newRand(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

// A step is one operation of one goroutine. It returns what it found wrong.
type step func(rng *rand.Rand) error

// hammer repeats each step on its own goroutine, until the time is up or one fails.
func hammer(t *testing.T, steps ...step) {
	t.Helper()
	hammerUntil(t, nil, steps...)
}

// hammerUntil is hammer, but goes on until the goals are reached.
func hammerUntil(t *testing.T, g goals, steps ...step) {
	t.Helper()
	var stop atomic.Bool
	var ops atomic.Int64
	var wg sync.WaitGroup
	end := scenarioEnd()
	for i, do := range steps {
		wg.Go(func() {
			rng, n := newRand(i), int64(0)
			for ; !stop.Load(); n++ {
				if err := do(rng); err != nil {
					t.Errorf("goroutine %d, step %d: %v", i, n, err)
					stop.Store(true)
				}
				if n%64 == 63 {
					runtime.Gosched() // with few cores, let the others in
				}
			}
			ops.Add(n)
		})
	}
	for !g.over(t, end) {
		time.Sleep(5 * time.Millisecond)
	}
	stop.Store(true)
	wg.Wait()
	t.Logf("-seed %d: %d operations", *seed, ops.Load())
}

// times returns n steps, each made for its own goroutine.
func times(n int, newStep func(id int) step) (steps []step) {
	for id := range n {
		steps = append(steps, newStep(id))
	}
	return steps
}

// paced is a step that is too disruptive to run flat out.
func paced(do func(rng *rand.Rand) error) step {
	return func(rng *rand.Rand) error {
		time.Sleep(time.Duration(rng.IntN(2000)) * time.Microsecond)
		return do(rng)
	}
}

// atEachProcs runs test with one thread, with two, and with more than most
// machines have cores, so that threads are preempted at any instruction.
func atEachProcs(t *testing.T, test func(*testing.T)) {
	for _, procs := range []int{1, 2, 16} {
		t.Run(fmt.Sprint("procs=", procs), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
			test(t)
		})
	}
}

func newFilter(t *testing.T, c segmented.Config) *segmented.Filter {
	t.Helper()
	c.Seed = *seed
	f, err := segmented.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func newCache[K comparable, V any](t *testing.T, c cachefilter.Config[K, V]) *cachefilter.Cache[K, V] {
	t.Helper()
	cache, err := cachefilter.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return cache
}

func passAll(caller context.Context) context.Context { return caller }
