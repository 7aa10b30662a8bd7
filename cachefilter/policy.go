package cachefilter

const (
	// maxBudget caps MaxCost, so that sums of costs cannot overflow.
	maxBudget = 1 << 60

	maxPendingReports = 4 * roundSize
)

// A policy divides entries between a window and the main space. Cache.mu guards it.
//
// A new entry joins the window, where recent use keeps it. When it leaves, it
// is offered to ristretto, which runs the main space by frequency.
//
// Readers only mark an entry as used. ristretto hears of that when it matters:
// when the entry reaches the front of the window, or is chosen as a victim. In
// both cases the entry goes to the back of the window. ristretto also hears of
// a key that comes back after leaving. It never hears of a key that is asked
// for once, so such keys do not blur its sketch.
type policy[K comparable, V any] struct {
	maxCost      int64
	window, main queue[K, V]
	balance      balance

	// newest stays in the window until another entry comes, so that no write
	// evicts its own value, however small the cache or large the value.
	newest *entry[K, V]

	admitted uint64   // count of writes that added cost
	maxSalt  uint16   // of any entry so far
	departed ghosts   // keys that were evicted lately
	used     []uint64 // ids whose use ristretto has not heard of
	dropped  []uint64 // ids that left the main space without its knowledge
}

func newPolicy[K comparable, V any](maxCost int64) policy[K, V] {
	return policy[K, V]{maxCost: maxCost, balance: balance{share: firstWindowShare}}
}

func (p *policy[K, V]) budget() int64 { return min(p.maxCost, maxBudget) }

func (p *policy[K, V]) cost() int64 { return p.window.cost + p.main.cost }

func (p *policy[K, V]) windowTarget() int64 {
	target := int64(p.balance.share * float64(p.budget()))
	if p.newest != nil {
		return max(target, p.newest.cost)
	}
	return target
}

func (p *policy[K, V]) setMaxCost(maxCost int64) {
	if p.maxCost = maxCost; p.newest != nil && p.newest.cost > maxCost {
		p.newest = nil
	}
}

// admit puts a value that was just written at the back of the window.
func (p *policy[K, V]) admit(e *entry[K, V]) {
	p.window.push(e)
	p.newest = e
	p.admitted++
}

func (p *policy[K, V]) queueOf(e *entry[K, V]) *queue[K, V] {
	if e.place == inMain {
		return &p.main
	}
	return &p.window
}

func (p *policy[K, V]) add(e *entry[K, V]) {
	p.admit(e)
	p.maxSalt = max(p.maxSalt, e.salt)
	p.balance.arrive(e.hash)
	if p.departed.take(e.hash) {
		e.place = proven
		p.report(e)
	}
}

func (p *policy[K, V]) report(e *entry[K, V]) {
	if len(p.used) < maxPendingReports {
		p.used = append(p.used, e.id())
	}
}

// renew sends an entry that was used, and is in no queue, to the back of the window.
func (p *policy[K, V]) renew(e *entry[K, V]) {
	e.used.Store(false)
	e.place = proven
	p.window.push(e)
	p.report(e)
}

func (p *policy[K, V]) replace(old, e *entry[K, V]) {
	if old.used.Load() {
		e.touch()
	}
	if e.cost != old.cost {
		// ristretto would take a new cost without evicting for it.
		p.remove(old)
		e.place = proven
		p.admit(e)
		return
	}
	if p.newest == old {
		p.newest = e
	}
	e.place = old.place
	p.queueOf(old).replace(old, e)
}

func (p *policy[K, V]) remove(e *entry[K, V]) {
	if e.place == inMain {
		p.dropped = append(p.dropped, e.id())
	}
	if p.newest == e {
		p.newest = nil
	}
	p.queueOf(e).remove(e)
}
