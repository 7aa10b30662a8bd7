package policy

const (
	// A sweep starts when the dead IDs pass the first of these fractions of the
	// entries. It stops at the second, which spares it the rest of a queue when
	// entries leave in the order that they came.
	sweepStartDivisor = 4
	sweepStopDivisor  = 64
	sweptPerArrival   = 8

	minSizedFor = 64
)

// Maintain takes all arrivals, evicts to within the budget, and gives back the
// memory of entries that have left.
func (p *Policy) Maintain() {
	var due int64
	p.Pause(func() {
		p.admitAll()
		due = p.cost - p.budget
	})
	p.evict(due)
	for range 2 { // a sweep under way has missed what died behind it
		for p.tidySome() {
		}
	}
}

// tidySome is one hold's part of giving memory back. It reports whether there is more to do.
func (p *Policy) tidySome() (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.takeDepartures()
	if p.oversized() {
		p.resize(0)
	}
	for range stepsPerHold / chunkSlots {
		if !p.sweep() {
			return false
		}
	}
	return true
}

// sweep drops the dead IDs of one chunk, if they are many. It reports whether there is more to do.
func (p *Policy) sweep() (more bool) {
	entries := max(p.entries, 0)
	dead := p.queued() - entries
	if p.sweeping == nil {
		if dead <= entries/sweepStartDivisor+chunkSlots {
			return false
		}
		p.sweeping = &p.window
	}
	switch {
	case dead <= entries/sweepStopDivisor:
		p.sweeping.swept, p.sweeping = nil, nil
	case p.sweeping.sweep(p.store):
	case p.sweeping == &p.window:
		p.sweeping = &p.main
	default:
		p.sweeping = nil
	}
	return p.sweeping != nil
}

// queued counts the IDs that the policy holds, dead or not.
func (p *Policy) queued() int {
	n := p.window.len + p.main.len
	if p.victim.exists() {
		n++
	}
	return n
}

// fitHistory makes sure that there are ghosts and a tuner to suit the number of
// entries. A new size forgets them, so it waits for a large change.
func (p *Policy) fitHistory() {
	if entries := max(p.entries, minSizedFor); entries > p.sizedFor*3/2 || p.oversized() {
		p.resize(entries)
	}
}

func (p *Policy) oversized() bool { return max(p.entries, minSizedFor) < p.sizedFor/3 }

func (p *Policy) resize(entries int) {
	p.sizedFor, p.ghosts, p.savesLeft = entries, newGhosts(entries), 0
	p.tuner.resize(entries)
}
