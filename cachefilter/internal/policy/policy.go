package policy

import (
	"sync"
	"sync/atomic"
)

const (
	stepsPerHold = 512 // bounds the IDs looked at in one hold of the lock
	largeFactor  = 8
)

// A Policy keeps a Store within a budget. Its methods are safe for concurrent use.
type Policy struct {
	store    Store
	ordinary atomic.Int64 // no cost up to this is refused
	_        [64]byte

	mu                sync.Mutex
	closed            bool
	budget, cost      int64
	entries           int
	newest            ID
	window, protected queue
	sweeping          *queue
	ghosts            ghosts
}

// New returns a policy with a budget from 0 to MaxCost.
func New(store Store, budget int64) *Policy {
	p := &Policy{store: store}
	p.setBudget(budget)
	return p
}

func (p *Policy) setBudget(budget int64) {
	p.budget = budget
	p.ordinary.Store(max(budget/largeFactor, largeFactor))
}

// Admit takes a stripe's arrivals, and evicts to make room for them.
func (p *Policy) Admit(stripe int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.admit(stripe)
}

// TryAdmit is Admit, unless the lock is held.
func (p *Policy) TryAdmit(stripe int) bool {
	if !p.mu.TryLock() {
		return false
	}
	defer p.mu.Unlock()
	p.admit(stripe)
	return true
}

func (p *Policy) admit(stripe int) {
	if p.closed {
		return
	}
	var added int64
	arrivals := p.store.Arrivals(stripe)
	for _, a := range arrivals {
		if p.ghosts.take(a.ID.Hash()) {
			p.protected.push(a.ID, a.Cost)
		} else {
			p.window.push(a.ID, a.Cost)
		}
		p.newest = a.ID
		added += a.Cost
	}
	p.entries += len(arrivals)
	p.cost += added
	p.depart()
	for range (len(arrivals) + 3) / 4 {
		p.sweep()
	}
	p.evict(added)
}

func (p *Policy) depart() {
	entries, cost := p.store.Departures()
	p.entries -= entries
	p.cost -= cost
}

// yield lets others have the lock.
func (p *Policy) yield() {
	p.mu.Unlock()
	p.mu.Lock() //nolint:staticcheck // the gap is the point
	p.depart()
}

// evict frees up to the given cost, but no more than the budget asks for.
func (p *Policy) evict(due int64) {
	for steps := 1; due > 0 && p.cost > p.budget && p.window.len+p.protected.len > 0; steps++ {
		due -= p.step(steps)
		if steps%stepsPerHold == 0 {
			p.yield()
		}
	}
}

func (p *Policy) step(steps int) (freed int64) {
	q := &p.protected
	if q.len == 0 || p.window.len > 0 && (p.window.weight > p.budget/10 || q.len == 1 && q.head.held()[0] == p.newest) {
		q = &p.window
	}
	n := q.pop(p.store)
	if n == nil {
		return 0
	}
	if n.ID == p.newest && p.window.len+p.protected.len > 0 {
		p.protected.push(n.ID, n.Cost())
		return 0
	}
	if state := n.state.Load(); state&maxHits > 0 && steps%stepsPerHold != 0 {
		n.state.CompareAndSwap(state, state-1)
		p.protected.push(n.ID, n.Cost())
		return 0
	}
	if freed = p.store.Evict(n.ID); freed > 0 {
		p.bury(n.ID.Hash())
		p.entries--
		p.cost -= freed
	}
	return freed
}

func (p *Policy) bury(hash uint64) {
	if want := max(p.entries, 16); len(p.ghosts) < want/2 {
		p.ghosts = make(ghosts, want)
	}
	p.ghosts.put(hash)
}

// sweep drops some dead IDs if there are many, and reports whether there is more to do.
func (p *Policy) sweep() (more bool) {
	if p.sweeping == nil {
		if p.window.len+p.protected.len <= max(p.entries, 0)*5/4+chunkIDs {
			return false
		}
		p.sweeping = &p.window
	}
	if p.sweeping.sweep(p.store) {
		if p.sweeping == &p.protected {
			p.sweeping = nil
			return false
		}
		p.sweeping = &p.protected
	}
	return true
}

// Accepts reports whether a new key should be stored.
func (p *Policy) Accepts(hash uint64, cost int64) bool {
	if cost <= p.ordinary.Load() {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	if p.entries <= 0 || cost <= p.budget-p.cost || cost/largeFactor <= p.cost/int64(p.entries) || p.ghosts.take(hash) {
		return true
	}
	for _, q := range []*queue{&p.window, &p.protected} {
		if q.len == 0 {
			continue
		}
		for _, id := range q.head.held() {
			if n := p.store.Find(id); n != nil && n.Rank() > 0 {
				p.bury(hash)
				return false
			}
		}
	}
	return true
}

// settle takes all arrivals and evicts to within the budget.
func (p *Policy) settle() {
	for stripe := range p.store.Stripes() {
		p.admit(stripe)
	}
	p.evict(p.cost - p.budget)
}

// SetBudget changes the budget, and returns when the store is within it.
func (p *Policy) SetBudget(budget int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setBudget(budget)
	p.settle()
}

// Maintain does all the work that is due. more asks for another call soon.
func (p *Policy) Maintain() (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	for p.sweep() {
		p.yield()
	}
	if len(p.ghosts) > 4*max(p.entries, 16) {
		p.ghosts = nil
	}
	return false
}

// Pause runs f while nothing is admitted or evicted.
func (p *Policy) Pause(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// Close frees everything. Later calls do nothing.
func (p *Policy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.window, p.protected, p.sweeping, p.ghosts = queue{}, queue{}, nil, nil
}
