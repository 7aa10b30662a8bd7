package main

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// A replica is this program run again, as one process of a service. It reports
// when it is ready, and again when its input ends.
type replica struct {
	process *exec.Cmd
	input   io.Closer
	reports *json.Decoder
}

const replicaVariable = "CUCKOO_BENCH_REPLICA"

type replicaConfig struct {
	DSN     string
	Tables  int
	HotRows int // of each table, kept cached
	Keys    int // without a DSN: those of a SoleWriter that only counts
}

type replicaReport struct {
	ReadySeconds, PeakBytes, FilterBytes float64

	Looks, Trusted float64   // at a guard's state
	Delays         []float64 // ms from an update until the replica had the new value
}

func init() {
	if text := os.Getenv(replicaVariable); text != "" {
		var config replicaConfig
		check(json.Unmarshal([]byte(text), &config))
		config.run()
		os.Exit(0)
	}
}

func startReplica(config replicaConfig) (replica, replicaReport) {
	process := exec.Command(must(os.Executable()))
	process.Env, process.Stderr = append(os.Environ(), replicaVariable+"="+string(must(json.Marshal(config)))), os.Stderr
	r := replica{process, must(process.StdinPipe()), json.NewDecoder(must(process.StdoutPipe()))}
	check(process.Start())
	return r, r.nextReport()
}

func (r replica) nextReport() (report replicaReport) {
	check(r.reports.Decode(&report))
	return report
}

func (r replica) stop() replicaReport {
	check(r.input.Close())
	defer func() { check(r.process.Wait()) }()
	return r.nextReport()
}

func (config replicaConfig) run() {
	var mu sync.Mutex
	var report replicaReport
	send := func() {
		mu.Lock()
		defer mu.Unlock()
		check(json.NewEncoder(os.Stdout).Encode(report))
	}
	ctx, before, began := context.Background(), peakMemory(), time.Now()
	caches := config.open(func(delay time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		report.Delays = append(report.Delays, delay.Seconds()*1000)
	})
	report.ReadySeconds, report.PeakBytes = time.Since(began).Seconds(), peakMemory()-before
	for _, c := range caches {
		report.FilterBytes += float64(c.Stats().Guard.Bytes)
		for row := range int64(config.HotRows) {
			must(c.GetOrLoad(ctx, 2+2*row))
		}
	}
	send()

	ctx, stop := context.WithCancel(ctx)
	go func() { must(io.Copy(io.Discard, os.Stdin)); stop() }()
	for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
		for _, c := range caches {
			if report.Looks++; c.Stats().Guard.State == guard.Trusted {
				report.Trusted++
			}
		}
	}
	send()
}

// open returns caches that are ready. Each reloads a row as soon as it is
// dropped, and tells seen how long ago it was updated.
func (config replicaConfig) open(seen func(time.Duration)) []*rowCache {
	if config.DSN == "" {
		c := must(cachefilter.New(cachefilter.Config[int64, int64]{MaxCost: guardEntries, Source: guard.SoleWriter(config.count)}))
		check(c.Ready(context.Background()))
		return []*rowCache{c}
	}
	db := openDatabase(config.DSN)
	conn, caches := db.connect(), make([]*rowCache, config.Tables)
	for table := range caches {
		caches[table] = db.cache(conn, table, cachefilter.Config[int64, int64]{OnEvict: func(id, _ int64, _ cachefilter.Cause) {
			go func() { seen(time.Since(time.Unix(0, must(caches[table].GetOrLoad(context.Background(), id))))) }()
		}})
	}
	return caches
}

func (config replicaConfig) count(context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for key := 0; key < config.Keys && yield(int64(key), nil); key++ {
		}
	}
}

// peakMemory returns the most that the process has had resident, on Linux.
func peakMemory() float64 {
	status, _ := os.ReadFile("/proc/self/status")
	if found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status); found != nil {
		return 1024 * must(strconv.ParseFloat(string(found[1]), 64))
	}
	return 0
}
