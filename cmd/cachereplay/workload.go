package main

import (
	"io"
	"iter"
	"math/rand/v2"
	"slices"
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

	footprint  float64  // the cost of all keys, each as it was first asked for
	totalCost  float64  // of all requests
	equalCosts bool     // every request has the same
	sample     []string // of the requests, evenly spread
}

// A request for a key that does not exist has no cost.
type request struct {
	key  string
	cost int64
}

func loadWorkload(opts options, stdin io.Reader, status *progress) (*workload, error) {
	w := &workload{name: strings.Join(opts.traces, ", "), trace: &trace.Trace{Layout: opts.layout}}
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
	w.sumCosts()
	w.takeSample()
	return w, nil
}

func (w *workload) sumCosts() {
	w.equalCosts = true
	unseen := int32(0) // keys are numbered as they first appear
	for i, id := range w.trace.Requests {
		cost := w.trace.Cost(i)
		w.totalCost += float64(cost)
		w.equalCosts = w.equalCosts && cost == w.trace.Cost(0)
		if id == unseen {
			w.footprint += float64(cost)
			unseen++
		}
	}
}

func (w *workload) takeSample() {
	const least, most = 1000, 200_000
	i, stride := int64(0), w.len()/most+1
	for r := range w.requests() {
		if i++; i%stride == 0 {
			w.sample = append(w.sample, r.key)
		}
	}
	w.sample = slices.Repeat(w.sample, least/len(w.sample)+1)
}

func (w *workload) len() int64 { return int64(len(w.trace.Requests)) + w.absent }

// defaultSizes are 1% and 10% of the footprint.
func (w *workload) defaultSizes() []int64 {
	share := func(parts float64) int64 { return int64(min(max(w.footprint/parts, 1), maxBudget)) }
	return slices.Compact([]int64{share(100), share(10)})
}

// entriesIn estimates how many entries a cache of this size holds.
func (w *workload) entriesIn(size int64) int64 {
	const fewKeys = 1000
	keys := float64(len(w.trace.Keys))
	return int64(max(min(float64(size)*keys/w.footprint, max(keys, fewKeys)), 1))
}

// requests spreads the absent keys at random, the same way each time.
func (w *workload) requests() iter.Seq[request] {
	return func(yield func(request) bool) {
		rng, next, absent := rand.New(rand.NewPCG(2, 2)), 0, w.absent
		for left := w.len(); left > 0; left-- {
			var r request
			if absent == 0 || rng.Int64N(left) >= absent {
				r = request{w.trace.Keys[w.trace.Requests[next]], w.trace.Cost(next)}
				next++
			} else {
				r.key = "absent\x00" + strconv.FormatInt(absent, 10) // no key in a trace has a NUL
				absent--
			}
			if !yield(r) {
				return
			}
		}
	}
}
