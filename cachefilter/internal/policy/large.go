package policy

// A value is large if it costs more than a part of the budget that is well above
// the window's usual share, and more than several usual entries.
const (
	largeDivisor = 8
	largeFactor  = 8
)

// Accepts reports whether a new key should be stored. It refuses only a large
// value that would displace entries in use, and only the first time that it is asked.
func (p *Policy) Accepts(hash uint64, cost int64) bool {
	return cost <= p.ordinary.Load() || p.acceptsLarge(hash&HashMask, cost)
}

func (p *Policy) acceptsLarge(hash uint64, cost int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for stripe := range p.store.Stripes() {
		p.admit(stripe)
	}
	p.takeDepartures()
	lacking := cost - (p.budget - p.cost)
	if p.entries <= 0 || lacking <= 0 || cost/largeFactor <= p.cost/int64(p.entries) || p.idleCost() >= float64(lacking) {
		return true
	}
	p.fitHistory()
	ghosts := p.ghosts.bucket(hash)
	g, known := ghosts.take(hash)
	if !known {
		g.stamp = p.clock.stamp(useScore * p.smallness(cost))
	}
	ghosts.put(hash, g.stamp, true)
	return known
}

// idleCost estimates the cost of the entries that are not in use, from the oldest of each queue.
func (p *Policy) idleCost() (idle float64) {
	for _, q := range []*queue{&p.window, &p.main} {
		looked, cost := 0, 0.0
		for c := q.head; c != nil && looked < 2*stepsPerHold; c = c.next {
			looked += len(c.held())
			for _, id := range c.held() {
				if n := p.store.Find(id); n != nil && n.Rank() == 0 {
					cost += float64(n.Cost())
				}
			}
		}
		idle += cost * float64(q.len) / float64(max(looked, 1))
	}
	return idle
}
