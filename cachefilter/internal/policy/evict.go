package policy

const (
	// A victim is the coldest of this many unread entries of the main space.
	sampleSize = 4
	// The hand passes over this many that were read, and then those count too.
	maxSecondChances = 8

	// unknownUses is the claim of a key with no history. It
	// beats only what has long been idle or is far larger.
	unknownUses = 1.0 / 8
)

// A victim is the entry of the main space that goes next. It is in no queue.
type victim struct {
	id    ID
	stamp stamp
	cost  int64 // 0 if there is no victim
}

// evict frees the cost that is due, or as much of it as the budget asks for.
func (p *Policy) evict(due int64) {
	if due <= 0 || p.cost <= p.budget {
		return
	}
	p.fitHistory()
	if p.newest.Cost > p.budget { // making room for it would empty the cache in vain
		due -= p.remove(p.newest.ID)
		p.newest = Arrival{}
	}
	for steps, fruitless := 1, 0; due > 0 && p.cost > p.budget; steps++ {
		freed := p.step()
		if fruitless++; freed == 0 && fruitless >= stepsPerHold {
			freed = p.evictRecent()
		}
		if freed > 0 {
			due, fruitless = due-freed, 0
		}
		if steps%stepsPerHold == 0 {
			if p.yield(); p.closed || p.nothingToEvict() {
				break
			}
			p.fitHistory()
		}
	}
}

// nothingToEvict can be true over budget only while a departure is yet to be counted.
func (p *Policy) nothingToEvict() bool {
	return p.queued() == 0 || p.queued() == 1 && p.store.Find(p.newest.ID) != nil
}

// step moves or evicts about one entry, from the space that is over its share.
func (p *Policy) step() (freed int64) {
	inWindow := p.window.len > 1 || p.window.len == 1 && p.window.front() != p.newest.ID
	if inWindow && p.window.cost > p.windowTarget() {
		return p.leaveWindow()
	}
	if p.findVictim(0) {
		return p.evictVictim()
	}
	if inWindow {
		return p.leaveWindow()
	}
	return 0
}

// leaveWindow decides on the window's oldest entry, the candidate: either it
// goes, or it joins the main space and the victim goes.
func (p *Policy) leaveWindow() (freed int64) {
	n, _ := p.pop(&p.window)
	if n == nil || n.ID == p.newest.ID { // the latter is an old ID that was used again
		return 0
	}
	hash, cost, hits := n.ID.Hash(), n.Cost(), n.hits()
	use := useScore * p.smallness(cost)

	// The use that brought it in is left out of its claim. Otherwise in a loop
	// each key would beat the one that is needed next.
	claim, challengers := float32(hits)*use, 0
	ghosts := p.ghosts.bucket(hash)
	if g, found := ghosts.take(hash); found {
		past := p.clock.score(g.stamp)
		if g.evicted() {
			p.climber.returned(past < 1.5*use)
		}
		claim, challengers = claim+past, 1
	}
	s := p.clock.stamp(claim + use)

	// There is no contest while the main space is short of its share.
	if p.window.cost-p.windowTarget() < float64(p.cost-p.budget) {
		if !p.beatsVictim(max(claim, unknownUses*use), challengers) {
			ghosts.put(hash, s, true)
			p.climber.refused.put(hash)
			return p.remove(n.ID)
		}
		freed = p.evictVictim()
	}
	n.takeHits()
	p.saveScore(hash, s)
	p.main.push(n.ID, s, cost)
	return freed
}

func (p *Policy) beatsVictim(claim float32, challengers int) bool {
	// Hits on the victim can only raise its score, so a flood need not look for them.
	if challengers == 0 && p.victim.cost > 0 && claim <= p.clock.score(p.victim.stamp) {
		return false
	}
	return p.findVictim(challengers) && claim > p.clock.score(p.victim.stamp)
}

// findVictim makes sure that there is a victim, and that it has not been read
// since it was chosen. One that stays is compared with some challengers, so that
// a poor choice does not keep every candidate out.
func (p *Policy) findVictim(challengers int) bool {
	if p.victim.cost > 0 && p.stillUnread(p.victim) {
		p.victim = p.coldest(p.victim, challengers)
		return true
	}
	p.victim = p.coldest(victim{}, sampleSize)
	return p.victim.cost > 0
}

// stillUnread reports whether v is still fit to evict. If it was read, it returns to the main space.
func (p *Policy) stillUnread(v victim) bool {
	n := p.store.Find(v.id)
	if n != nil && n.hits() > 0 {
		p.main.push(v.id, p.collect(n, v.stamp), v.cost)
		return false
	}
	return n != nil
}

// coldest turns the main space's CLOCK past a sample of unread entries, and takes
// out the one with the lowest score, counting v. It may find none among dead IDs.
func (p *Policy) coldest(v victim, sample int) victim {
	for looked, limit := 0, min(p.main.len, sample+maxSecondChances); looked < limit && sample > 0; looked++ {
		n, s := p.pop(&p.main)
		if n == nil {
			continue
		}
		spared := n.hits() > 0 && limit-looked > sample
		other := victim{id: n.ID, stamp: p.collect(n, s), cost: n.Cost()}
		if !spared && n.ID != p.newest.ID {
			sample--
			if v.cost == 0 || p.clock.score(other.stamp) < p.clock.score(v.stamp) {
				v, other = other, v
			}
		}
		if other.cost > 0 {
			p.main.push(other.id, other.stamp, other.cost)
		}
	}
	return v
}

// collect adds the hits of an entry of the main space to its score.
func (p *Policy) collect(n *Node, s stamp) stamp {
	hits := n.takeHits()
	if hits == 0 {
		return s
	}
	p.climber.mainHit()
	s = p.clock.stamp(p.clock.score(s) + float32(hits)*useScore*p.smallness(n.Cost()))
	p.saveScore(n.ID.Hash(), s)
	return s
}

// saveScore copies a cached key's score to the ghosts, so that it outlasts a
// delete or an expiry. That crowds them, so it is done only while entries depart.
func (p *Policy) saveScore(hash uint64, s stamp) {
	if p.saves > 0 {
		p.saves--
		p.ghosts.bucket(hash).replace(hash, s, false)
	}
}

func (p *Policy) pop(q *queue) (*Node, stamp) {
	if ids := q.upcoming(); len(ids) > 1 {
		p.store.Prefetch(ids)
		p.ghosts.prefetch(ids)
	}
	return q.pop(p.store)
}

func (p *Policy) evictVictim() (freed int64) {
	v, hash := p.victim, p.victim.id.Hash()
	p.victim = victim{}
	p.ghosts.bucket(hash).replace(hash, v.stamp, true)
	p.climber.ousted.put(hash)
	return p.remove(v.id)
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
