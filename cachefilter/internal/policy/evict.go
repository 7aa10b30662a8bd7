package policy

// unknownUses is the merit of a key with no history. It beats only what has long
// been idle or is far larger.
const unknownUses = 1.0 / 8

// evict frees the cost that is due, or as much of it as the budget asks for. It
// takes the lock for a few hundred steps at a time.
func (p *Policy) evict(due int64) {
	for due > 0 {
		p.Pause(func() {
			p.takeDepartures()
			due = p.evictSome(due)
		})
	}
}

// evictSome is one hold's part of evict. It returns the cost that is still due.
func (p *Policy) evictSome(due int64) (left int64) {
	if due <= 0 || p.cost <= p.budget {
		return 0
	}
	p.fitHistory()
	if p.newest.Cost > p.budget { // making room for it would empty the cache in vain
		due -= p.remove(p.newest.ID)
		p.newest = Arrival{}
	}
	left = due
	for range stepsPerHold {
		if left <= 0 || p.cost <= p.budget {
			return 0
		}
		left -= p.step()
	}
	if left == due {
		left -= p.evictRecent()
	}
	if p.queued() == 0 || p.queued() == 1 && p.store.Find(p.newest.ID) != nil {
		return 0 // the excess is a departure that is yet to be counted
	}
	return left
}

// step moves or evicts about one entry, from the space that is over its share.
func (p *Policy) step() (freed int64) {
	inWindow := p.window.len > 1 || p.window.len == 1 && p.window.head.held()[0] != p.newest.ID
	switch {
	case inWindow && p.window.cost > p.windowTarget():
		return p.leaveWindow()
	case p.findVictim(0):
		return p.evictVictim()
	case inWindow:
		return p.leaveWindow()
	}
	return 0
}

// leaveWindow decides on the window's oldest entry, the candidate: either it
// goes, or it joins the main space and the victim goes.
func (p *Policy) leaveWindow() (freed int64) {
	n, u := p.pop(&p.window)
	if n == nil || n.ID == p.newest.ID { // the latter is an old ID that was used again
		return 0
	}
	e, hash, hits := entry{n.ID, n.Cost(), u}, n.ID.Hash(), n.takeHits()
	smallness := p.smallness(e.cost)
	use := useScore * smallness
	if p.isLarge(e.cost) { // trust rises by one if it was read, and otherwise falls by one
		p.tuner.largeTrust = clamp(p.tuner.largeTrust+2*min(hits, 1)-1, 0, maxLargeTrust)
	}

	// The use that brought it in is left out of its merit. Otherwise in a loop
	// each key would beat the one that is needed next.
	ghosts := p.ghosts.bucket(hash)
	ghost, known := ghosts.take(hash)
	merit := float32(hits) * use
	if known {
		merit += p.clock.score(ghost.stamp)
	}
	e.score = p.clock.stamp(merit + use)
	if hits > 0 {
		e.usedAt = p.clock.now()
	} else if !known {
		e.usedAt = e.usedAt.asUnproven()
	}

	// There is no contest while the main space is short of its share.
	if p.window.cost-p.windowLimit() < float64(p.cost-p.budget) {
		candidate := e
		candidate.score = p.clock.stamp(max(merit, unknownUses*use))
		if p.tuner.duelDue(smallness) {
			p.holdDuel(candidate, duel{unread: hits == 0})
		}
		if !p.beatsVictim(candidate.usage, known) {
			ghosts.put(hash, e.score, true)
			// The window keeps an entry for one term, however often it is read. So past
			// half of the budget, a candidate that was read votes for the main space.
			p.tuner.addToMargin(windowMargin, e.id, smallness, 1-2*p.tuner.share*float64(min(hits, 1)))
			return p.remove(e.id)
		}
		freed = p.evictVictim()
	}
	p.saveScore(hash, e.score)
	p.main.push(e)
	return freed
}

// beatsVictim is the contest. A key that has come back also moves the hand.
func (p *Policy) beatsVictim(candidate usage, cameBack bool) bool {
	looks := min(p.tuner.extraLooks, maxSecondChances)
	if p.tuner.extraLooks -= looks; cameBack {
		looks++
	}
	if looks == 0 && p.victim.exists() && !p.colder(p.victim.usage, candidate) {
		return false // hits could only warm the victim, so a flood need not look for them
	}
	return p.findVictim(looks) && p.colder(p.victim.usage, candidate)
}

func (p *Policy) pop(q *queue) (*Node, usage) {
	if ids := q.upcoming(); len(ids) > 1 {
		p.store.Prefetch(ids)
		p.ghosts.prefetch(ids)
	}
	return q.pop(p.store)
}

// evictRecent makes room when a long run of dead IDs hides the oldest entries.
func (p *Policy) evictRecent() (freed int64) {
	for _, c := range []*chunk{p.window.tail, p.main.tail} {
		for _, id := range c.held() {
			if id != p.newest.ID {
				if freed = p.remove(id); freed > 0 {
					return freed
				}
			}
		}
	}
	return 0
}

func (p *Policy) remove(id ID) (freed int64) {
	if freed = p.store.Evict(id); freed > 0 {
		p.entries--
		p.cost -= freed
	}
	return freed
}
