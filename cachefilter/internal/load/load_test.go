package load

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A group is the least that can use a runner: singleflight, with no cache.
type group struct {
	*Runner[int, int]
	mu           sync.Mutex
	flights      map[int]*flight
	added, ended int
	storeTime    time.Duration
	storing      atomic.Int32
}

type flight struct {
	Flight[int, int]
	group *group
}

func newGroup(config Config[int, int]) *group {
	config.Clock, config.Pace = clock.New(), func(int, int64) <-chan struct{} { return nil }
	return &group{Runner: NewRunner(config), flights: map[int]*flight{}}
}

func (f *flight) Store(int, bool, clock.Instant, clock.Instant) int64 {
	if g := f.group; g.storeTime > 0 {
		g.storing.Add(1)
		defer g.storing.Add(-1)
		time.Sleep(g.storeTime)
	}
	f.Fail()
	return 1
}

func (f *flight) Discard(int) int64 { return 0 }

func (f *flight) Fail() {
	g := f.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended++; g.flights[f.Key] == f {
		delete(g.flights, f.Key)
	}
}

func (g *group) join(q *Request[int, int], key int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	joining := Refused
	if f := g.flights[key]; f != nil {
		var err error
		if joining, err = q.Join(&f.Flight, false, 0); err != nil || joining == Joined {
			return err
		}
	}
	f := &flight{group: g}
	q.Prepare(&f.Flight, key, nil, f)
	f.Alone = f.Alone || joining == Entangled
	g.flights[key] = f
	g.added++
	_, err := q.Join(&f.Flight, true, 0)
	return err
}

func (g *group) get(ctx context.Context, key int) (int, error) {
	q := g.NewRequest(ctx, Single)
	if err := g.join(&q, key); err != nil {
		return 0, err
	}
	result := q.Wait()[0]
	return result.Value, result.Err
}

// Loaders hang, nest, form cycles and are abandoned. Each caller must get its
// own key's value or an error, and in the end nothing may be left over.
func TestEveryFlightEndsOnceAndEverySlotComesBack(t *testing.T) {
	rng := testseed.Rand(t)
	for _, maxBatch := range []int{0, 0, 3} {
		synctest.Test(t, func(t *testing.T) {
			const maxLoads, keys = 4, 30
			var g *group
			var busy, values, failures atomic.Int32
			work := func(ctx context.Context, key int) (int, error) {
				if busy.Add(1) > maxLoads {
					t.Error("too many loaders are busy")
				}
				time.Sleep(time.Duration(key) * time.Millisecond)
				if busy.Add(-1); key%3 != 0 {
					return -key, nil
				}
				_, err := g.get(ctx, key*key/2%keys)
				return -key, err
			}
			config := Config[int, int]{Load: work, MaxLoads: maxLoads, MaxBatch: maxBatch, Timeout: 25 * time.Millisecond}
			if maxBatch > 0 {
				config.LoadMany = func(ctx context.Context, keys []int) (map[int]int, error) {
					found := map[int]int{}
					for _, key := range keys {
						found[key] = -key
					}
					_, err := work(ctx, keys[0])
					return found, err
				}
			}
			g = newGroup(config)
			var callers sync.WaitGroup
			for range 3000 {
				key, patience := rng.IntN(keys), time.Duration(1+rng.IntN(60))*time.Millisecond
				time.Sleep(time.Duration(rng.IntN(4)) * time.Millisecond)
				callers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					if got, err := g.get(ctx, key); err != nil {
						failures.Add(1)
					} else if values.Add(1); got != -key {
						t.Errorf("key %d got %d", key, got)
					}
				})
			}
			callers.Wait()
			time.Sleep(time.Minute)
			g.Close()
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.added != g.ended || len(g.flights) > 0 || g.freeSlots != maxLoads || g.Stats().Queued > 0 || values.Load() < 100 || failures.Load() < 100 {
				t.Errorf("%d flights, %d ended; %d free slots; %d values, %d failures", g.added, g.ended, g.freeSlots, values.Load(), failures.Load())
			}
		})
	}
}

func TestLoadersContextEndsWithItsCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		contexts := make(chan context.Context, 1)
		g := newGroup(Config[int, int]{MaxLoads: 1, Timeout: time.Second, Load: func(ctx context.Context, hang int) (int, error) {
			if hang == 1 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithCancel(ctx)
				defer cancel()
				<-ctx.Done()
				contexts <- ctx
				return 0, ctx.Err()
			}
			contexts <- ctx
			return 0, nil
		}})
		defer g.Close()
		for hang, want := range []error{context.Canceled, context.DeadlineExceeded} {
			began := time.Now()
			_, err := g.get(t.Context(), hang)
			synctest.Wait()
			ctx := <-contexts
			if deadline, _ := ctx.Deadline(); !errors.Is(ctx.Err(), want) || deadline.Sub(began) != time.Second || (err != nil) != (hang == 1) {
				t.Errorf("%v by %v; the caller got %v", ctx.Err(), deadline, err)
			}
		}
	})
}

func TestLoaderThatOnlyPollsItsContextSeesItsValuesAndItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type tenant struct{}
		ctx, leave := context.WithCancelCause(context.WithValue(t.Context(), tenant{}, "acme"))
		seen := make(chan string, 1)
		g := newGroup(Config[int, int]{MaxLoads: 1, Timeout: time.Second, Load: func(ctx context.Context, _ int) (int, error) {
			leave(errors.New("the caller's cause"))
			began, before := time.Now(), ctx.Value(tenant{})
			for ctx.Err() == nil && time.Since(began) < time.Minute {
				time.Sleep(300 * time.Millisecond)
			}
			seen <- fmt.Sprintf("%v %v %v: %v", before, ctx.Value(tenant{}), time.Since(began), context.Cause(ctx))
			return 0, nil
		}, LoadContext: func(caller context.Context) context.Context { return caller }})
		defer g.Close()
		_, _ = g.get(ctx, 1)
		if got := <-seen; got != "acme acme 1.2s: context deadline exceeded" {
			t.Error(got)
		}
	})
}

func TestLoadThatTimesOutBeforeItStartsIsNotDisturbed(t *testing.T) {
	g := newGroup(Config[int, int]{MaxLoads: 100, Timeout: time.Nanosecond, LoadMany: func(_ context.Context, keys []int) (map[int]int, error) {
		if len(keys) != 1 || keys[0] == 0 {
			t.Errorf("LoadMany of %v", keys)
		}
		return nil, nil
	}})
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for key := 1; key < 2000; key++ {
				if _, err := g.get(t.Context(), key); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("the error is %v", err)
				}
			}
		})
	}
	callers.Wait()
	g.Close()
	g.AwaitLoaders()
	if _, err := g.get(t.Context(), 1); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestCallKeepsItsSlotUntilItsResultIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(Config[int, int]{MaxLoads: 2, Timeout: time.Minute, Load: func(context.Context, int) (int, error) { return 1, nil }})
		defer g.Close()
		g.storeTime = time.Second // as under a slow Cost
		for key := range 10 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, _ = g.get(ctx, key)
			cancel()
		}
		if n := g.storing.Load(); n != 2 {
			t.Errorf("%d values are being stored", n)
		}
		time.Sleep(time.Minute)
	})
}

// A fatalLog ends its goroutine, as a test's log may.
type fatalLog struct{}

func (fatalLog) Write([]byte) (int, error) { runtime.Goexit(); return 0, nil }

func TestSlotComesBackIfTheLoggerEndsTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(Config[int, int]{MaxLoads: 1, Timeout: time.Minute, Logger: slog.New(slog.NewTextHandler(fatalLog{}, nil)),
			Load: func(_ context.Context, key int) (int, error) { return 10 / key, nil }})
		defer g.Close()
		_, first := g.get(t.Context(), 0)
		if got, err := g.get(t.Context(), 2); first == nil || got != 5 || err != nil {
			t.Errorf("after %v: %d, %v", first, got, err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	g := newGroup(Config[int, int]{MaxLoads: 8, Timeout: time.Minute, Load: func(context.Context, int) (int, error) { return 1, nil }})
	defer g.Close()
	for i := 0; b.Loop(); i++ {
		_, _ = g.get(b.Context(), i)
	}
}
