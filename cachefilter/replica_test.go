package cachefilter

import (
	"context"
	"iter"
	"maps"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// A lateCopy is a standby that is written as the test goes.
type lateCopy struct {
	lag  time.Duration
	mu   sync.Mutex
	rows map[string]int
}

func (l *lateCopy) put(key string, value int) {
	time.AfterFunc(l.lag, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.rows[key] = value
	})
}

func (l *lateCopy) snapshot() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.rows)
}

func (l *lateCopy) load(_ context.Context, key string) (int, error) {
	if value, ok := l.snapshot()[key]; ok {
		return value, nil
	}
	return 0, ErrNotFound
}

func (l *lateCopy) keys(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for key := range l.snapshot() {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func TestEveryRemovalLimitsWhatIsThenLoadedFromAStandby(t *testing.T) {
	for name, remove := range map[string]func(*Cache[string, int]){
		"Del":             func(c *Cache[string, int]) { c.Del("k") },
		"Clear":           (*Cache[string, int]).Clear,
		"DeleteFunc":      func(c *Cache[string, int]) { c.DeleteFunc(func(string) bool { return true }) },
		"Compute":         func(c *Cache[string, int]) { c.Compute("k", func(int, bool) (int, Op) { return 0, Remove }) },
		"refused Compute": func(c *Cache[string, int]) { c.Compute("k", func(int, bool) (int, Op) { return 99, Store }) },
		"refused Set":     func(c *Cache[string, int]) { c.Set("k", 99, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := &lateCopy{lag: 50 * time.Millisecond, rows: map[string]int{"k": 1}}
				c := newCache(t, Config[string, int]{MaxCost: 10, ReplicaLag: 2 * db.lag, Load: db.load,
					Cost: func(_ string, value int) int64 { return int64(value) }})
				db.put("k", 2)
				remove(c)
				wantLoaded(t, c, "k", 1, nil)
				time.Sleep(2 * db.lag)
				wantLoaded(t, c, "k", 2, nil)
			})
		})
	}
}

func TestSoleWritersScanOfAStandbyLosesNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &lateCopy{lag: 50 * time.Millisecond, rows: map[string]int{"old": 1}}
		db.put("old", 2) // by the process before
		db.put("new", 1)
		c := newCache(t, Config[string, int]{MaxCost: 1000, ReplicaLag: 2 * db.lag, Load: db.load, Source: guard.SoleWriter(db.keys)})
		wantLoaded(t, c, "old", 1, nil)
		if err := c.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantLoaded(t, c, "old", 2, nil)
		wantLoaded(t, c, "new", 1, nil)
		for _, key := range names(300) {
			_ = c.Write(t.Context(), key, func(context.Context) error { db.put(key, 1); return nil })
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		for _, key := range names(300) {
			wantLoaded(t, c, key, 1, nil)
		}
		if c.Stats().Guard.Rebuilds == 0 {
			t.Error("there was no rescan")
		}
	})
}

func TestLoadOfAKeyThatChangesAllTheTimeIsNotSharedPastReplicaLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &lateCopy{lag: time.Second, rows: map[string]int{}}
		c := newCache(t, Config[string, int]{MaxCost: 10, ReplicaLag: db.lag, Load: func(ctx context.Context, key string) (int, error) {
			defer time.Sleep(800 * time.Millisecond)
			return db.load(ctx, key)
		}})
		for version := 1; version <= 90; version++ {
			db.put("k", version)
			c.Changed("k")
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(245 * time.Millisecond)
		go func() { _, _ = c.GetOrLoad(t.Context(), "k") }()
		time.Sleep(700 * time.Millisecond)
		wantLoaded(t, c, "k", db.snapshot()["k"], nil)
	})
}

// A standby shows each row as it was lag ago.
type standby struct {
	lag      time.Duration
	versions map[string][]version // fixed before the test reads
}

type version struct {
	at    time.Time
	value int // 0 for no row
}

func (s standby) asOf(key string, t time.Time) (value int) {
	for _, v := range s.versions[key] {
		if !v.at.After(t) {
			value = v.value
		}
	}
	return value
}

func TestNoAnswerIsOlderThanReplicaLagAllows(t *testing.T) {
	const lag, queryTime, keys = 300 * time.Millisecond, 40 * time.Millisecond, 4
	rng := testseed.Rand(t)
	for _, fed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			copied, at := standby{lag, map[string][]version{}}, time.Now()
			for n := range 500 {
				key := strconv.Itoa(rng.IntN(keys))
				at = at.Add(time.Duration(1+rng.IntN(300)) * time.Millisecond)
				copied.versions[key] = append(copied.versions[key], version{at, (n + 1) * min(rng.IntN(3), 1)})
			}
			var primary stringStore
			config := Config[string, int]{MaxCost: 10, ReplicaLag: lag, NegativeTTL: time.Hour, Metrics: true,
				Load: func(_ context.Context, key string) (int, error) {
					value := copied.asOf(key, time.Now().Add(-lag))
					if time.Sleep(queryTime); value == 0 {
						return 0, ErrNotFound
					}
					return value, nil
				}}
			if fed {
				config.Source = &primary
			}
			c := newCache(t, config)
			for key, versions := range copied.versions {
				for _, v := range versions {
					time.AfterFunc(time.Until(v.at), func() {
						if v.value == 0 {
							primary.Delete(key)
						} else {
							primary.Put(key, v.value)
						}
						if !fed {
							c.Changed(key)
						}
					})
				}
			}
			for time.Sleep(time.Millisecond / 2); time.Until(at) > -time.Minute/10; time.Sleep(7 * time.Millisecond) {
				key, asked := strconv.Itoa(rng.IntN(keys)), time.Now()
				go func() {
					got, _ := c.GetOrLoad(t.Context(), key)
					for when := asked.Add(-lag); !when.After(time.Now()); when = when.Add(time.Millisecond / 2) {
						if copied.asOf(key, when) == got {
							return
						}
					}
					t.Errorf("feed %v: key %s is %d, and was %d a lag ago", fed, key, got, copied.asOf(key, asked.Add(-lag)))
				}()
			}
			time.Sleep(time.Second)
			if s := c.Stats(); s.Hits < 1000 || s.Guard.Wrong > 0 {
				t.Errorf("%+v", s)
			}
		})
	}
}

func TestWhatIsLoadedAsAFeedStartsEndsWithReplicaLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stringStore
		s.Put("k", 1)
		c := guarded(t, &s, Config[string, int]{Source: &s, ReplicaLag: time.Second})
		for _, ttl := range []time.Duration{time.Second, 0} {
			wantLoaded(t, c, "k", 1, nil)
			wantTTL(t, c, "k", ttl)
			time.Sleep(time.Second)
		}
	})
}
