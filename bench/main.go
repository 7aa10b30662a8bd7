// Bench measures the library beside its peers, in one run, and writes the tables
// and charts of docs/performance.md.
//
//	go run -C bench . -traces DIR -write
//	go run -C bench . -only service -rows update -sizes 1M -peers otter
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"time"
)

// Each section fills the part of the page that has its name.
var sections = []struct {
	name    string
	measure func(*suite) (string, error)
}{
	{"filters", (*suite).filters},
	{"bloom", (*suite).bloom},
	{"filter-threads", (*suite).filterThreads},
	{"filter-operations", (*suite).filterOperations},
	{"filter-layouts", (*suite).filterLayouts},
	{"growth", (*suite).growth},
	{"filter-merge", (*suite).filterMerge},
	{"filter-compact", (*suite).filterCompact},

	{"service", (*suite).service},
	{"summary", (*suite).summary},
	{"plain", (*suite).plain},
	{"large", (*suite).large},
	{"features", (*suite).features},
	{"batches", (*suite).batches},
	{"warm-start", (*suite).warmStart},
	{"upheavals", (*suite).upheavals},
	{"cache-keys", (*suite).cacheKeys},
	{"cache-operations", (*suite).cacheOperations},
	{"hit-ratio", (*suite).hitRatio},
	{"workloads", (*suite).workloadHitRatio},

	{"companion", (*suite).companion},
	{"companion-pays", (*suite).companionPays},
	{"companion-hit-ratio", (*suite).companionHitRatio},

	{"guard", (*suite).guard},
	{"guard-exact", (*suite).guardExact},
	{"guard-scan", (*suite).guardScan},
	{"guard-service", (*suite).guardService},
	{"feed-bulk", (*suite).feedBulk},
	{"fleet", (*suite).fleet},
	{"fleet-start", (*suite).fleetStart},

	{"machine", machine},
}

// errSkipped leaves a section of the page as it is.
var errSkipped = errors.New("skipped")

func main() {
	var s suite
	var profiles profiles
	s.defineFlags()
	profiles.defineFlags()
	write := flag.Bool("write", false, "put each section's results in ../docs")
	flag.Parse()

	if *write {
		if s.isNarrowed() {
			log.Fatal("-write needs whole sections: leave out -rows, -sizes, -peers and -shrink")
		}
		s.docs = "../docs"
	}
	if err := profiles.during(s.run); err != nil {
		log.Fatal(err)
	}
}

func (s *suite) run() error {
	for _, section := range sections {
		if !s.only.matches(section.name) {
			continue
		}
		start := time.Now()
		s.charts = map[string]string{}
		text, err := section.measure(s)
		if errors.Is(err, errSkipped) {
			log.Printf("%s: %v", section.name, err)
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", section.name, err)
		}
		fmt.Printf("## %s (%.0f s)\n\n%s\n", section.name, time.Since(start).Seconds(), text)
		if s.docs != "" {
			if err := publish(s.docs, section.name, text, s.charts); err != nil {
				return err
			}
		}
	}
	return nil
}

func machine(*suite) (string, error) {
	model := "an unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo")
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	return fmt.Sprintf("Measured on %s, on %d cores of %s, with %s on %s/%s.\n",
		time.Now().Format(time.DateOnly), runtime.NumCPU(), model, runtime.Version(), runtime.GOOS, runtime.GOARCH), nil
}

// must is for errors that would mean a fault in the benchmark itself.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
