package policy

import (
	"sync"
	"sync/atomic"
)

const (
	stepsPerHold      = 256 // bounds the work that is done in one hold of the lock
	savesPerDeparture = 64  // see saveScore
)

// A Policy keeps a Store within a budget. Its methods are safe for concurrent use.
type Policy struct {
	store    Store
	ordinary atomic.Int64 // no cost up to this is refused
	_        [64]byte     // every insert reads the above; keep it from the lock's cache line

	mu           sync.Mutex
	closed       bool
	budget, cost int64
	entries      int     // may be low, even negative, by departures whose arrival is to come
	usualCost    float32 // the mean
	newest       Arrival // evicted last, so that no write evicts its own value
	clock        clock
	window, main queue
	victim       victim
	sweeping     *queue // nil between sweeps
	sizedFor     int    // the entries that ghosts and climber suit; 0 until they are needed
	ghosts       ghosts
	saves        int // scores of cached keys that may yet be copied to the ghosts
	climber      climber
}

// New returns a policy with a budget from 0 to MaxCost.
func New(store Store, budget int64) *Policy {
	p := &Policy{store: store, climber: climber{share: firstWindowShare, yield: 0.5}}
	p.setBudget(budget)
	return p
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

// SetBudget changes the budget, and returns when the store is within it.
func (p *Policy) SetBudget(budget int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setBudget(budget)
	p.settle()
}

// Pause runs f while nothing is admitted or evicted.
func (p *Policy) Pause(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// Close frees everything. Later calls evict nothing.
func (p *Policy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.cost, p.entries, p.sweeping = 0, 0, nil
	p.window, p.main, p.victim = queue{}, queue{}, victim{}
	p.resize(0)
}

func (p *Policy) setBudget(budget int64) {
	p.budget = budget
	p.ordinary.Store(max(budget/largeDivisor, largeFactor))
}

func (p *Policy) windowTarget() float64 { return p.climber.share * float64(p.budget) }

// admit evicts no more than it takes in. Any other excess is from a lowered
// budget or another writer, and whoever caused it is evicting too.
func (p *Policy) admit(stripe int) {
	if p.closed {
		return
	}
	arrivals := p.store.Arrivals(stripe)
	if len(arrivals) == 0 {
		return
	}
	// In this order an entry is never counted together with one that it replaced.
	p.takeDepartures()
	var added int64
	for _, a := range arrivals {
		added += a.Cost
	}
	p.entries += len(arrivals)
	p.usualCost = float32(max(p.cost+added, added)) / float32(max(p.entries, len(arrivals)))
	p.clock.advance(len(arrivals), p.entries)
	for _, a := range arrivals {
		p.enqueue(a)
	}
	p.newest = arrivals[len(arrivals)-1]

	// Each arrival can become a dead ID, and the sweep must outrun that.
	for n := len(arrivals); n > 0 && p.sweep(); {
		n -= chunkSlots / sweptPerArrival
	}
	p.evict(added)
}

// enqueue puts an arrival in the window, or in the main space while that has room.
func (p *Policy) enqueue(a Arrival) {
	hash := a.ID.Hash()
	if slope := p.climber.slope(hash); slope != 0 {
		p.climber.climb(slope, p.smallness(a.Cost))
	}
	p.cost += a.Cost
	if room := p.budget - p.cost; room < 0 || float64(room) < p.windowTarget()-p.window.cost {
		p.window.push(a.ID, 0, a.Cost)
		return
	}
	score := useScore * p.smallness(a.Cost)
	if p.sizedFor > 0 {
		if g, found := p.ghosts.bucket(hash).take(hash); found {
			score += p.clock.score(g.stamp)
			p.saveScore(hash, p.clock.stamp(score))
		}
	}
	p.main.push(a.ID, p.clock.stamp(score), a.Cost)
}

// smallness scales the worth of a use, so that scores compare hits for each unit of cost.
func (p *Policy) smallness(cost int64) float32 { return p.usualCost / float32(cost) }

func (p *Policy) takeDepartures() {
	if !p.closed {
		entries, cost := p.store.Departures()
		p.entries -= entries
		p.cost -= cost
		p.saves = min(p.saves+entries*savesPerDeparture, p.sizedFor)
	}
}

// settle takes all arrivals, and evicts to within the budget.
func (p *Policy) settle() {
	for stripe := range p.store.Stripes() {
		p.admit(stripe)
	}
	p.takeDepartures()
	p.evict(p.cost - p.budget)
}

// yield lets others have the lock for a moment. Anything may change, and the policy be closed.
func (p *Policy) yield() {
	p.mu.Unlock()
	p.mu.Lock()
	p.takeDepartures()
}
