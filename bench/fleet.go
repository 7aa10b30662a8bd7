package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed"
	"github.com/cuckoocache/cuckoocache/cachefilter/redisfeed"
	"github.com/cuckoocache/cuckoocache/internal/redistest"
)

// A redisAt is the address of a Redis server.
type redisAt string

// withRedis runs measure on a new server, or skips the section.
func withRedis(measure func(redisAt) (string, error)) (text string, err error) {
	server, err := redistest.Start()
	if errors.Is(err, redistest.ErrNotInstalled) {
		return "", fmt.Errorf("%w: %w", errSkipped, err)
	}
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	return measure(redisAt(server.Addr))
}

// config returns one with its own client, as each process would have.
func (at redisAt) config() redisfeed.Config {
	return redisfeed.Config{Client: redis.NewClient(&redis.Options{Addr: string(at)}), Name: "users", Logger: slog.New(slog.DiscardHandler)}
}

// relay runs one until stop is called.
func (at redisAt) relay(source guard.Source[int64]) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	config, result := at.config(), make(chan error)
	go func() { result <- redisfeed.Relay(ctx, config, source) }()
	return func() {
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) {
			panic(err)
		}
		check(config.Client.Close())
	}
}

type follower struct {
	*guard.Guard[int64]
	client redis.UniversalClient
}

type followers []follower

// follow starts followers all at once, and returns when they are ready.
func (at redisAt) follow(n int) followers {
	fleet := make(followers, n)
	inParallel(n, n, func(i, _ int) {
		config := at.config()
		g := must(guard.New(guard.Config[int64]{Source: must(redisfeed.Follow[int64](config)), Logger: config.Logger}))
		check(g.Ready(context.Background()))
		fleet[i] = follower{g, config.Client}
	})
	return fleet
}

func (fleet followers) close() {
	for _, f := range fleet {
		f.Close()
		check(f.client.Close())
	}
}

// watch looks at every follower ten times a second, and with syncs, times one's Sync.
// stop returns the share of looks that found trust, and the times in ms.
func (fleet followers) watch(syncs bool) (stop func() (trusted string, times []float64)) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	var looks, trusted float64
	var times []float64
	watching.Go(func() {
		for i := 0; i == 0 || ctx.Err() == nil; i++ {
			for _, f := range fleet {
				if looks++; time.Since(f.CurrentAsOf()) < guard.DefaultMaxLag {
					trusted++
				}
			}
			if syncs {
				times = append(times, timed(1e6, func() { check(fleet[i%len(fleet)].Sync(context.Background())) }))
			}
			time.Sleep(97 * time.Millisecond) // out of step with the beats
		}
	})
	return func() (string, []float64) {
		cancel()
		watching.Wait()
		return fmt.Sprintf("%.1f%%", 100*trusted/looks), times
	}
}

func medianAndWorst(samples []float64) string {
	return number(quantile(samples, 0.5)) + " / " + number(samples[len(samples)-1])
}

// fleetOf scales a number of followers, each of which takes connections.
func (s *suite) fleetOf(n int) int { return max(n/max(s.shrink, 1), 2) }

// fleet measures what two relays and their followers ask of PostgreSQL and Redis.
func (s *suite) fleet() (string, error) {
	return withRedis(func(at redisAt) (string, error) {
		return withDatabase(func(db database) string {
			db.createTable(0, 10_000)
			for range 2 {
				defer at.relay(must(pgfeed.New(pgfeed.Config[int64]{DSN: db.dsn, Publication: "keys", Table: "t0", KeyColumn: "id"})))()
			}
			t := newTable("followers", "commits a second", "statements a second", "KB a second to each", "Redis's CPU", "time trusted", "`Sync`, ms: median / worst")
			for _, size := range []int{s.fleetOf(100), s.fleetOf(1000)} {
				fleet := at.follow(size)
				for _, commits := range []int{0, 100} {
					t.row(fmt.Sprint(size), s.measureFleet(at, db, fleet, commits)...)
				}
				fleet.close()
			}
			return t.String()
		}, "autovacuum=off")
	})
}

func (s *suite) measureFleet(at redisAt, db database, fleet followers, commitsPerSecond int) (cells []string) {
	client := at.config().Client
	defer client.Close() //nolint:errcheck // its work is done
	usage := func() (bytes, cpu float64) {
		info := client.(*redis.Client).InfoMap(context.Background(), "default")
		item := func(section, name string) float64 { return must(strconv.ParseFloat(info.Item(section, name), 64)) }
		return item("Stats", "total_net_output_bytes"), item("CPU", "used_cpu_sys") + item("CPU", "used_cpu_user")
	}
	write := func(d time.Duration) (commits int) {
		for began := time.Now(); time.Since(began) < d; time.Sleep(time.Millisecond) {
			for ; float64(commits) < time.Since(began).Seconds()*float64(commitsPerSecond); commits++ {
				db.exec("UPDATE t0 SET updated = updated + 1 WHERE id = $1", 2+2*(commits*97%10_000))
			}
		}
		return commits
	}

	write(s.lasting(time.Second))
	stop := fleet.watch(false)
	var commits int
	bytesBefore, cpuBefore := usage()
	spent := db.costOf(func() { commits = write(s.lasting(5 * time.Second)) })
	bytes, cpu := usage()
	trusted, _ := stop()

	stop = fleet.watch(true) // apart, since each Sync costs statements
	write(s.lasting(2 * time.Second))
	_, times := stop()
	return []string{
		fmt.Sprintf("%.0f", float64(commits)/spent.seconds), number(spent.feedStatements / spent.seconds),
		number((bytes - bytesBefore) / 1000 / spent.seconds / float64(len(fleet))), percent((cpu - cpuBefore) / spent.seconds), trusted, medianAndWorst(times),
	}
}
