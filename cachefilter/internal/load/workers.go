package load

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// workerIdle is the longest that a goroutine waits for another job.
const workerIdle = 10 * time.Millisecond

// workers are the goroutines that run jobs. Reuse saves growing a new stack for
// each, which took a third of a quick load.
type workers[Job any] struct {
	run func(*Job)

	// A pool gives a caller the worker that last ran on its processor. Handing a job
	// to another's would move both goroutines there, and leave this one idle.
	resting   sync.Pool
	dismissal *clock.Alarm
	closed    atomic.Bool // written under mu

	mu   sync.Mutex
	all  map[*worker[Job]]struct{} // nil when empty, since a map never shrinks
	gone chan struct{}             // closed when none is left after close
}

type worker[Job any] struct {
	jobs chan *Job
	idle atomic.Bool
}

// take reports whether w was idle. The taker must then send it a job, or dismiss it.
func (w *worker[Job]) take() bool { return w.idle.CompareAndSwap(true, false) }

func (w *worker[Job]) dismissIfIdle() {
	if w.take() {
		close(w.jobs)
	}
}

func newWorkers[Job any](c *clock.Clock, run func(*Job)) *workers[Job] {
	p := &workers[Job]{run: run, gone: make(chan struct{})}
	p.dismissal = clock.NewAlarm(c, p.dismissIdle)
	return p
}

// assign runs a job on a goroutine that has no other. After close it may drop it.
func (p *workers[Job]) assign(job *Job) {
	if w := p.takeAny(); w != nil {
		w.jobs <- job
	}
}

func (p *workers[Job]) takeAny() *worker[Job] {
	for {
		w, rested := p.resting.Get().(*worker[Job])
		if !rested {
			return p.hire()
		}
		if w.take() {
			return w
		}
	}
}

// hire returns a worker that is taken, or nil after close. It first looks at a few
// of those there are, since a pool may lose what it is given.
func (p *workers[Job]) hire() *worker[Job] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return nil
	}
	looks := 8
	for w := range p.all {
		if w.take() {
			return w
		}
		if looks--; looks == 0 {
			break
		}
	}
	if p.all == nil {
		p.all = make(map[*worker[Job]]struct{})
	}
	w := &worker[Job]{jobs: make(chan *Job, 1)}
	p.all[w] = struct{}{}
	go p.work(w)
	return w
}

func (p *workers[Job]) work(w *worker[Job]) {
	defer p.forget(w) // also if a job calls runtime.Goexit
	for job := range w.jobs {
		p.run(job)
		w.idle.Store(true)
		if p.closed.Load() {
			w.dismissIfIdle()
		} else {
			p.resting.Put(w)
			p.dismissal.Within(workerIdle)
		}
	}
}

func (p *workers[Job]) forget(w *worker[Job]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, w)
	p.noteIfEmpty()
}

// noteIfEmpty needs mu.
func (p *workers[Job]) noteIfEmpty() {
	if len(p.all) == 0 {
		if p.all = nil; p.closed.Load() {
			close(p.gone)
		}
	}
}

func (p *workers[Job]) dismissIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.all {
		w.dismissIfIdle()
	}
}

// close ends each worker as soon as it has no job.
func (p *workers[Job]) close() {
	p.stopHiring()
	p.dismissal.Stop()
	p.dismissIdle()
}

func (p *workers[Job]) stopHiring() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed.Store(true)
	p.noteIfEmpty()
}
