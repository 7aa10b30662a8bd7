package policy

// A value is large if it costs more than a part of the budget that is near the
// window's usual share, and more than several usual entries.
const (
	largeDivisor = 32
	largeFactor  = 8

	maxLargeTrust = 4 // this many that go unread end it
)

// Accepts reports whether a new key should be stored. Making room for a large value
// evicts many entries before the value has proved anything. So it refuses one that finds
// no room, unless its key was seen lately, or large values are being read and it fits the window.
func (p *Policy) Accepts(hash uint64, cost int64) bool {
	return cost <= p.ordinary.Load() || p.acceptsCostly(hash&HashMask, cost)
}

func (p *Policy) acceptsCostly(hash uint64, cost int64) (accepted bool) {
	var due int64
	p.Pause(func() {
		due = p.admitAll()
		accepted = cost <= p.budget-p.cost || !p.isLarge(cost) || p.acceptsLarge(hash, cost)
	})
	p.evict(due)
	return accepted
}

func (p *Policy) isLarge(cost int64) bool {
	return cost > p.ordinary.Load() && p.entries > 0 && cost/largeFactor > p.cost/int64(p.entries)
}

func (p *Policy) acceptsLarge(hash uint64, cost int64) bool {
	p.fitHistory()
	p.tuner.takeMisses()
	if p.tuner.largeTrust > 0 && float64(cost) <= p.windowTarget() {
		return true
	}
	ghosts := p.ghosts.bucket(hash)
	g, known := ghosts.take(hash)
	if !known {
		refused := entry{ID(hash), cost, p.clock.usedNow(useScore * p.smallness(cost))}
		if g.stamp = refused.score; p.tuner.duelDue(1) {
			p.holdDuel(refused, duel{unread: true, large: true})
		}
	}
	ghosts.put(hash, g.stamp, true)
	return known
}
