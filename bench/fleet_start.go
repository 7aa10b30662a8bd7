package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

const fleetVariable = "CUCKOO_BENCH_FLEET"

// A fleetProcess is this program run again, as a relay of some keys or as some followers.
type fleetProcess struct {
	At              redisAt
	Keys, Followers int
}

func init() {
	if text := os.Getenv(fleetVariable); text != "" {
		var p fleetProcess
		check(json.Unmarshal([]byte(text), &p))
		if p.Followers > 0 {
			p.At.follow(p.Followers)
		} else {
			p.At.relay(stillKeys(p.Keys))
		}
		must(io.Copy(io.Discard, os.Stdin))
		fmt.Println(peakMemory())
		os.Exit(0)
	}
}

// start starts p. stop waits until its followers are ready, ends it, and returns its peak memory.
func (p fleetProcess) start() (stop func() (bytes float64)) {
	process := exec.Command(must(os.Executable()))
	process.Env, process.Stderr = append(os.Environ(), fleetVariable+"="+string(must(json.Marshal(p)))), os.Stderr
	input, output := must(process.StdinPipe()), must(process.StdoutPipe())
	check(process.Start())
	return func() (bytes float64) {
		check(input.Close())
		must(fmt.Fscan(output, &bytes))
		check(process.Wait())
		return bytes
	}
}

// fleetStart measures a cold fleet's start, and what it does to a follower that has long been ready.
func (s *suite) fleetStart() (string, error) {
	return withRedis(func(at redisAt) (string, error) {
		keys := s.scaled(10_000_000)
		stopRelay := fleetProcess{At: at, Keys: keys}.start()
		warm := at.follow(1)
		defer warm.close()

		t := newTable("followers that start at once on "+short(keys)+" keys", "time until all are ready, s",
			"an earlier follower's time trusted", "its `Sync`, ms: median / worst")
		for _, size := range []int{1, s.fleetOf(100)} {
			stop := warm.watch(true)
			seconds := timed(1e9, func() { fleetProcess{At: at, Followers: size}.start()() })
			trusted, times := stop()
			t.row(fmt.Sprint(size), number(seconds), trusted, medianAndWorst(times))
		}
		return fmt.Sprintf("%s\nThe relay's process took at most %s MB.\n", t, number(stopRelay()/1e6)), nil
	})
}

// stillKeys is a source of so many keys, which never change.
type stillKeys int

func (n stillKeys) Open(context.Context) (guard.Feed[int64], error) { return n, nil }
func (stillKeys) Barrier(context.Context) error                     { return nil }
func (stillKeys) Close()                                            {}

func (n stillKeys) Keys(ctx context.Context) iter.Seq2[int64, error] {
	return replicaConfig{Keys: int(n)}.count(ctx)
}

func (stillKeys) Follow(ctx context.Context, _ func(guard.Change[int64])) error {
	<-ctx.Done()
	return ctx.Err()
}
