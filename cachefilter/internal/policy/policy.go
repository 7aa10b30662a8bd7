package policy

import (
	"sync"
	"sync/atomic"
)

const (
	stepsPerHold      = 256 // bounds the work that is done in one hold of the lock
	savesPerDeparture = 64  // see saveScore
	cacheLine         = 64

	// SlackDivisor gives the fraction of the budget that arrivals may cost before the policy must hear of them.
	SlackDivisor = 32
)

// A Policy keeps a Store within a budget. Its methods are safe for concurrent use.
type Policy struct {
	store    Store
	ordinary atomic.Int64 // no cost up to this is refused; every insert reads it
	tuner    tuner        // guarded by mu. It starts with what every miss reads, and a gap.

	mu           sync.Mutex
	closed       bool
	budget, cost int64
	entries      int     // may be low, even negative, by departures whose arrival is to come
	usualCost    float32 // the mean
	newest       Arrival // evicted last, so that no write evicts its own value
	clock        clock
	window, main queue
	victim       entry  // the one of the main space that goes next; it is in no queue
	sweeping     *queue // nil between sweeps
	sizedFor     int    // the entries that ghosts and tuner suit; 0 until they are needed
	ghosts       ghosts
	savesLeft    int // scores of cached keys that may yet be copied to the ghosts
}

// New returns a policy with a budget from 0 to MaxCost.
func New(store Store, budget int64) *Policy {
	p := &Policy{store: store, tuner: tuner{store: store, share: firstWindowShare}}
	p.setBudget(budget)
	return p
}

// Admit takes a stripe's arrivals, and evicts to make room for them.
func (p *Policy) Admit(stripe int) {
	p.mu.Lock()
	due := p.admit(stripe)
	p.mu.Unlock()
	p.evict(due)
}

// TryAdmit is Admit, unless the lock is held.
func (p *Policy) TryAdmit(stripe int) {
	if p.mu.TryLock() {
		due := p.admit(stripe)
		p.mu.Unlock()
		p.evict(due)
	}
}

// SetBudget changes the budget, and returns when the store is within it.
func (p *Policy) SetBudget(budget int64) {
	p.Pause(func() { p.setBudget(budget) })
	p.Maintain()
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
	p.closed, p.cost, p.entries, p.sweeping = true, 0, 0, nil
	p.window, p.main, p.victim = queue{}, queue{}, entry{}
	p.resize(0)
}

func (p *Policy) setBudget(budget int64) {
	p.budget = budget
	p.ordinary.Store(max(budget/largeDivisor, largeFactor))
}

func (p *Policy) windowTarget() float64 { return p.tuner.share * float64(p.budget) }

// windowLimit is the cost past which the window lets entries into the main space with no
// contest. The policy hears of a departure at once, and of the entry that replaces it later.
// So while entries depart, some room only seems free, and must not go to just any key.
func (p *Policy) windowLimit() float64 {
	if p.savesLeft > 0 {
		return p.windowTarget() + float64(p.budget/SlackDivisor)
	}
	return p.windowTarget()
}

// admit starts to evict as much as it takes in, and returns what its caller must yet evict.
// Any other excess is from a lowered budget or another writer, who is evicting too.
func (p *Policy) admit(stripe int) (due int64) {
	if p.closed {
		return 0
	}
	arrivals := p.store.Arrivals(stripe)
	if len(arrivals) == 0 {
		return 0
	}
	p.tuner.takeMisses()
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
	return p.evictSome(added)
}

func (p *Policy) admitAll() (due int64) {
	for stripe := range p.store.Stripes() {
		due = min(due+p.admit(stripe), MaxCost)
	}
	p.takeDepartures()
	return due
}

// enqueue puts an arrival in the window. It skips that while the cache has ample room,
// and for a key whose last entry was in the main space and was not evicted.
func (p *Policy) enqueue(a Arrival) {
	hash := a.ID.Hash()
	p.tuner.asked(hash, true)
	p.cost += a.Cost
	if float64(p.budget-p.cost) < p.windowLimit() && (p.savesLeft == 0 || !p.ghosts.bucket(hash).departed(hash)) {
		// An arrival that did not fit the window would displace proven entries.
		p.tuner.share = max(p.tuner.share, min(float64(a.Cost)/float64(p.budget), maxShareForOne))
		p.window.push(entry{a.ID, a.Cost, usage{usedAt: p.clock.now()}})
		return
	}
	score := useScore * p.smallness(a.Cost)
	if p.sizedFor > 0 {
		if g, found := p.ghosts.bucket(hash).take(hash); found {
			score = max(score, p.clock.score(g.stamp))
			p.saveScore(hash, p.clock.stamp(score))
		}
	}
	p.main.push(entry{a.ID, a.Cost, p.clock.usedNow(score)})
}

// smallness scales the worth of a use, so that scores compare hits for each unit of cost.
func (p *Policy) smallness(cost int64) float32 { return p.usualCost / float32(cost) }

func (p *Policy) takeDepartures() {
	if !p.closed {
		entries, cost := p.store.Departures()
		p.entries, p.cost = p.entries-entries, p.cost-cost
		p.tuner.untilDuel = max(p.tuner.untilDuel-entries, 0) // or a cache that seldom evicts would be slow to learn
		p.savesLeft = min(p.savesLeft+entries*savesPerDeparture, p.sizedFor)
	}
}
