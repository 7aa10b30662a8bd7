package guard_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func TestWrappedSoleWriterIsStillOne(t *testing.T) {
	for name, wrap := range map[string]func(guard.Source[int]) guard.Source[int]{
		"source": func(s guard.Source[int]) guard.Source[int] { return struct{ guard.Source[int] }{s} },
		"feed": func(s guard.Source[int]) guard.Source[int] {
			return wrapFeeds(s, func(f guard.Feed[int]) guard.Feed[int] { return struct{ guard.Feed[int] }{f} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, finishScan := storeOf(10), make(chan struct{})
				g := start(t, guard.Config[int]{Source: wrap(afterScan(s, func(context.Context) error { <-finishScan; return nil }))})
				put(g, s, 10)
				_ = g.Write(t.Context(), 11, func(context.Context) error { return context.DeadlineExceeded })
				close(finishScan)
				wantState(t, g, guard.Trusted)
				s.Put(11, 0) // the failed write commits after all
				put(g, s, 12)
				time.Sleep(time.Hour)
				wantState(t, g, guard.Trusted)
				wantAdmitted(t, g, 0, 13)
				if g.HasFeed() || g.CurrentAsOf().Before(time.Now()) {
					t.Errorf("taken for a feed, current as of %v", g.CurrentAsOf())
				}
			})
		})
	}
}

// borrowedScan takes only its Keys from a SoleWriter.
type borrowedScan struct {
	guard.Feed[int]
	scan guard.Feed[int]
}

func (f borrowedScan) Keys(ctx context.Context) iter.Seq2[int, error] { return f.scan.Keys(ctx) }

func TestFeedThatScansWithASoleWriterIsStillAFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storeOf(10)
		g := start(t, guard.Config[int]{Source: sourceFunc(func(ctx context.Context) (guard.Feed[int], error) {
			scan, _ := guard.SoleWriter(s.Keys).Open(ctx)
			feed, err := s.Open(ctx)
			return borrowedScan{feed, scan}, err
		})})
		s.Silence(true)
		time.Sleep(guard.DefaultMaxLag)
		wantState(t, g, guard.Lagging)
	})
}

func TestChangedKeysAreLetThroughWithEverySource(t *testing.T) {
	for _, sole := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := storeOf(10_000)
			source := guard.Source[int](s)
			if sole {
				source = guard.SoleWriter(s.Keys)
			}
			g := start(t, guard.Config[int]{Source: source})
			s.Silence(true)
			var keys []int
			for key := 10_000; key < 11_000; key++ {
				s.Put(key, 0)
				keys = append(keys, key)
			}
			g.Changed(keys...)
			wantAdmitted(t, g, 0, 11_000)
			s.Silence(false)
			time.Sleep(time.Minute)
			wantState(t, g, guard.Trusted)
			wantAdmitted(t, g, 0, 11_000)
		})
	}
}

func TestFeedThatIsSteadilyBehindStaysTrusted(t *testing.T) {
	for concurrent, behind := range map[bool]time.Duration{true: guard.DefaultMaxLag * 3 / 4, false: guard.DefaultMaxLag * 49 / 100} {
		synctest.Test(t, func(t *testing.T) {
			r := newRemote(behind, concurrent)
			g := startReady(t, r)
			for range 3000 {
				if time.Sleep(7 * time.Millisecond); g.Stats().State != guard.Trusted {
					t.Fatalf("%v behind: %+v", behind, g.Stats())
				}
				r.exists(t.Context(), g, 1)
			}
			if overlaps := r.overlaps.Load(); !concurrent && overlaps > 0 {
				t.Errorf("%d barriers overlapped, though the feed did not allow it", overlaps)
			}
		})
	}
}

func TestResetComesOnlyWhenAFeedOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		var resets atomic.Int64
		s := storeOf(1)
		g := start(t, guard.Config[int]{OnReset: func() { resets.Add(1) }, Source: sourceFunc(func(ctx context.Context) (guard.Feed[int], error) {
			if down.Load() {
				return nil, errors.New("connection refused")
			}
			return s.Open(ctx)
		})})
		broke := time.Now()
		down.Store(true)
		s.Break()
		time.Sleep(time.Minute)
		if resets.Load() != 1 || !g.CurrentAsOf().Equal(broke) {
			t.Errorf("while down: %d resets, current as of %v", resets.Load(), g.CurrentAsOf())
		}
		down.Store(false)
		if err := g.Sync(t.Context()); err != nil || resets.Load() != 2 {
			t.Errorf("afterwards: %d resets, %v", resets.Load(), err)
		}
	})
}

func TestChangeOfAllValuesResetsAndKeepsTheFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var resets atomic.Int64
		feed := &scripted{keys: 1000, changes: make(chan guard.Change[int])}
		g := start(t, guard.Config[int]{Source: feed, OnReset: func() { resets.Add(1) }})
		feed.changes <- guard.Change[int]{Inserted: []int{1000}, All: true}
		wantState(t, g, guard.Trusted)
		wantAdmitted(t, g, 0, 1001)
		if resets.Load() != 2 || g.Stats().Rebuilds != 0 {
			t.Errorf("%d resets; %+v", resets.Load(), g.Stats())
		}
	})
}

// timesFeed notes the time that each barrier names.
type timesFeed struct {
	guard.Feed[int]
	times *[]time.Time
}

func (timesFeed) Hints() guard.Hints { return guard.Hints{ConcurrentBarriers: true} }

func (f timesFeed) Barrier(ctx context.Context) error {
	*f.times = append(*f.times, guard.BarrierTime(ctx))
	return nil
}

func TestRoutineBarriersOfAllGuardsNameTheSameTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times [2][]time.Time
		for i := range times {
			time.Sleep(123 * time.Millisecond)
			start(t, guard.Config[int]{Source: wrapFeeds(new(store), func(f guard.Feed[int]) guard.Feed[int] { return timesFeed{f, &times[i]} })})
		}
		time.Sleep(guard.DefaultMaxLag)
		synctest.Wait()
		if last := times[0][len(times[0])-5:]; !slices.EqualFunc(last, times[1][1:], time.Time.Equal) {
			t.Errorf("%v", times)
		}
	})
}

// A defaultLog counts the warnings that reach slog.Default during a test.
type defaultLog struct {
	naming string
	count  atomic.Int64
}

func (l *defaultLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "level=WARN") && strings.Contains(string(line), l.naming) {
		l.count.Add(1)
	}
	return len(line), nil
}

func TestTroubleIsNamedAndWarnedOfAtABoundedRate(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	silent := storeOf(1)
	silent.Silence(true)
	for naming, source := range map[string]guard.Source[int]{
		"connection refused": sourceFunc(func(context.Context) (guard.Feed[int], error) { return nil, errors.New("connection refused") }),
		"not current":        silent,
		"waiting for backend 4711": sourceFunc(func(ctx context.Context) (guard.Feed[int], error) {
			guard.ReportWait(ctx, "backend 4711")
			<-ctx.Done()
			return nil, ctx.Err()
		}),
	} {
		synctest.Test(t, func(t *testing.T) {
			log := &defaultLog{naming: naming}
			slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
			g, err := guard.New(guard.Config[int]{Source: source})
			if err != nil {
				t.Fatal(err)
			}
			defer g.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			err = g.Ready(ctx)
			if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), naming) || !strings.Contains(g.Stats().Reason, naming) {
				t.Errorf("want %q named: Ready = %v; %+v", naming, err, g.Stats())
			}
			if n := log.count.Load(); n < 10 || n > 21 {
				t.Errorf("%d warnings of %q in 10 minutes", n, naming)
			}
		})
	}
}

func TestScanTakesLittleMoreMemoryThanTheFilter(t *testing.T) {
	if testing.Short() {
		t.Skip("scans millions of keys")
	}
	const keys, heldBack = 3 << 20, 9 << 20
	for _, estimate := range []int{keys, 0} {
		synctest.Test(t, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			g := start(t, guard.Config[int]{Source: &scripted{keys: keys, hints: guard.Hints{Keys: estimate}}})
			runtime.ReadMemStats(&after)
			wantState(t, g, guard.Trusted)
			wantAdmitted(t, g, 0, 10_000)
			wantAdmitted(t, g, 1<<20-10_000, 1<<20+10_000)
			wantAdmitted(t, g, keys-10_000, keys)

			// A filter that grows leaves the halves that it split behind.
			limit := map[int]int{keys: 3 * keys, 0: 7 * keys}[estimate] + heldBack
			if s, allocated := g.Stats(), int(after.TotalAlloc-before.TotalAlloc); allocated > limit || s.Keys != keys {
				t.Errorf("estimate %d: allocated %d bytes, want at most %d; %+v", estimate, allocated, limit, s)
			}
		})
	}
}
