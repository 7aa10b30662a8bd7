package load

import (
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// workerIdle is the longest that a goroutine waits for another job.
const workerIdle = 10 * time.Millisecond

// workers are the goroutines that run jobs. Reuse saves growing a new stack for
// each, which takes a third of a quick load.
type workers[Job any] struct {
	run       func(*Job)
	jobs      chan *Job    // nil dismisses a worker
	idle      atomic.Int64 // workers that receive from jobs, and that no sender has reserved
	alive     atomic.Int64
	left      chan struct{} // gets a token when one ends
	dismissal *clock.Alarm
	closed    atomic.Bool
}

func newWorkers[Job any](c *clock.Clock, run func(*Job)) *workers[Job] {
	p := &workers[Job]{run: run, jobs: make(chan *Job), left: make(chan struct{}, 1)}
	p.dismissal = clock.NewAlarm(c, p.dismissIdle)
	return p
}

// assign runs a job on a goroutine that has no other.
func (p *workers[Job]) assign(job *Job) {
	if p.reserve() {
		p.jobs <- job
		return
	}
	p.alive.Add(1)
	go p.work(job)
}

// reserve takes one idle worker, if there is any.
func (p *workers[Job]) reserve() bool {
	for n := p.idle.Load(); n > 0; n = p.idle.Load() {
		if p.idle.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

func (p *workers[Job]) work(job *Job) {
	defer func() { // also if a job calls runtime.Goexit
		p.alive.Add(-1)
		select {
		case p.left <- struct{}{}:
		default:
		}
	}()
	for ; job != nil; job = <-p.jobs {
		p.run(job)
		if p.idle.Add(1); p.closed.Load() && p.reserve() {
			return
		}
		p.dismissal.Within(workerIdle)
	}
}

func (p *workers[Job]) dismissIdle() {
	for range p.idle.Swap(0) {
		p.jobs <- nil
	}
}

// close ends each worker as soon as it has no job.
func (p *workers[Job]) close() {
	p.closed.Store(true)
	p.dismissal.Stop()
	p.dismissIdle()
}

// await waits after close until every worker has ended, or for so long.
func (p *workers[Job]) await(patience time.Duration) {
	for timeout := time.After(patience); p.alive.Load() > 0; {
		select {
		case <-p.left:
		case <-timeout:
			return
		}
	}
}
