package main

import (
	"io"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/cuckoocache/cuckoocache/internal/trace"
)

// A workload is a trace, whose keys all exist, with absent keys mixed in.
type workload struct {
	name      string
	synthetic bool
	trace     *trace.Trace
	absent    int64 // requests
}

func loadWorkload(opts options, stdin io.Reader, status *progress) (*workload, error) {
	w := &workload{name: strings.Join(opts.traces, ", "), trace: new(trace.Trace)}
	if len(opts.traces) == 0 {
		w.name, w.synthetic = "synthetic (Zipf 0.9, with a hot set that moves 4 times)", true
		w.trace = trace.Shifting(rand.New(rand.NewPCG(1, 1)), 250_000, 50_000, 0.9, 5)
	}
	for _, name := range opts.traces {
		status.show("reading " + name)
		var err error
		if name == "-" {
			err = w.trace.Read("standard input", stdin)
		} else {
			err = w.trace.ReadFile(name)
		}
		if err != nil {
			return nil, err
		}
	}
	w.absent = int64(float64(len(w.trace.Requests))*opts.absent/(1-opts.absent) + 0.5)
	return w, nil
}

func (w *workload) len() int64 { return int64(len(w.trace.Requests)) + w.absent }

// requests yields each key and whether it exists. The absent ones are spread
// at random, the same way each time.
func (w *workload) requests() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		rng, ids, absent := rand.New(rand.NewPCG(2, 2)), w.trace.Requests, w.absent
		for left := w.len(); left > 0; left-- {
			var key string
			exists := rng.Int64N(left) >= absent
			if exists {
				key, ids = w.trace.Keys[ids[0]], ids[1:]
			} else {
				// No key in a trace has a newline.
				key, absent = "absent\n"+strconv.FormatInt(absent, 10), absent-1
			}
			if !yield(key, exists) {
				return
			}
		}
	}
}
