// Bench measures the library beside its peers, in one run, and writes the tables
// and charts of docs/performance.md.
//
//	go run -C bench . -traces DIR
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

// A suite is one run's settings, and the results that several sections need.
type suite struct {
	traces  string
	shrink  int // divides every size, for a quick check
	targets []target
	charts  map[string]string // SVG, by file name
}

// errSkipped leaves a section of the page as it is.
var errSkipped = errors.New("skipped")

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
	{"caches", (*suite).caches},
	{"cache-keys", (*suite).cacheKeys},
	{"cache-threads", (*suite).cacheThreads},
	{"cache-operations", (*suite).cacheOperations},
	{"filter-pays", (*suite).filterPays},
	{"loading", (*suite).loading},
	{"hit-ratio", (*suite).hitRatio},
	{"guard", (*suite).guard},
	{"targets", (*suite).targetTable},
	{"machine", machine},
}

func main() {
	var s suite
	flag.StringVar(&s.traces, "traces", "", "folder of real traces; without it, that table is left as it is")
	flag.IntVar(&s.shrink, "shrink", 1, "divide every size by this, and only print")
	only := flag.String("only", "", "run the sections that match this regular expression, and only print")
	docs := flag.String("docs", "../docs", "folder of performance.md")
	flag.Parse()

	pattern, err := regexp.Compile(*only)
	if err != nil || s.shrink < 1 {
		log.Fatal("want a regular expression for -only, and a -shrink of at least 1")
	}
	results, err := s.run(pattern)
	if err == nil && *only == "" && s.shrink == 1 {
		err = publish(*docs, results, s.charts)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (s *suite) run(only *regexp.Regexp) (map[string]string, error) {
	results := map[string]string{}
	s.charts = map[string]string{}
	for _, section := range sections {
		if !only.MatchString(section.name) {
			continue
		}
		start := time.Now()
		text, err := section.measure(s)
		if errors.Is(err, errSkipped) {
			log.Printf("%s: %v", section.name, err)
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", section.name, err)
		}
		results[section.name] = text
		fmt.Printf("## %s (%.0f s)\n\n%s\n", section.name, time.Since(start).Seconds(), text)
	}
	return results, nil
}

func (s *suite) scaled(n int) int { return max(n/s.shrink, 64) }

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
