package policy

const (
	// A victim is the coldest of this many unread entries of the main space.
	sampleSize = 4
	// The hand passes over this many that were read, and then those count too.
	maxSecondChances = 8
)

// An entry is what the policy knows of one that it has taken out of its queue.
type entry struct {
	id   ID
	cost int64
	usage
}

func (e entry) exists() bool { return e.cost > 0 }

// colder reports whether a should leave before b. With no weight on recency the
// lower score leaves, and with the most, the one that has been idle for longer.
func (p *Policy) colder(a, b usage) bool {
	lower := p.clock.age(a.score) - p.clock.age(b.score)
	idler := p.clock.since(a.usedAt) - p.clock.since(b.usedAt)
	return float64(lower)+p.tuner.recency*float64(idler) > 0
}

// findVictim makes sure that there is a victim, and that it has not been read
// since it was chosen. One that stays is compared with some more entries, so that
// a poor choice does not keep every candidate out.
func (p *Policy) findVictim(looks int) bool {
	var n *Node
	if p.victim.exists() {
		n = p.store.Find(p.victim.id)
	}
	if n == nil || n.hits() > 0 {
		if n != nil {
			p.main.push(p.collectHits(n, p.victim.usage))
		}
		p.victim, looks = entry{}, sampleSize
	}
	p.victim = p.coldest(p.victim, looks)
	return p.victim.exists()
}

// coldest turns the hand past a sample of unread entries, and takes out the coldest
// of them and best. It may find none among dead IDs.
func (p *Policy) coldest(best entry, sample int) entry {
	for left := min(p.main.len, sample+maxSecondChances); left > 0 && sample > 0; left-- {
		n, u := p.pop(&p.main)
		if n == nil {
			continue
		}
		if n.hits() > 0 && left > sample || n.ID == p.newest.ID {
			p.main.push(p.collectHits(n, u))
		} else {
			best = p.keepColder(best, p.collectHits(n, u))
			sample--
		}
	}
	return best
}

// keepColder returns the colder of two entries, and puts the other back in the main space.
func (p *Policy) keepColder(best, e entry) entry {
	if !best.exists() {
		return e
	}
	if p.colder(e.usage, best.usage) {
		best, e = e, best
	}
	p.main.push(e)
	return best
}

// collectHits brings the usage of an entry of the main space up to date.
func (p *Policy) collectHits(n *Node, u usage) entry {
	if hits := n.takeHits(); hits > 0 {
		p.tuner.asked(n.ID.Hash(), false)
		u = p.clock.usedNow(p.clock.score(u.score) + float32(hits)*useScore*p.smallness(n.Cost()))
		p.saveScore(n.ID.Hash(), u.score)
	}
	return entry{n.ID, n.Cost(), u}
}

// saveScore copies a cached key's score to the ghosts, so that it outlasts a delete, an
// expiry or a change of cost. That crowds them, so it is done only while entries depart.
func (p *Policy) saveScore(hash uint64, s stamp) {
	if p.savesLeft > 0 {
		p.savesLeft--
		p.ghosts.bucket(hash).replace(hash, s, false)
	}
}

func (p *Policy) evictVictim() (freed int64) {
	v := p.victim
	p.victim = entry{}
	p.ghosts.bucket(v.id.Hash()).replace(v.id.Hash(), v.score, true)
	if !v.usedAt.unproven() { // or else it only passed through, and the window would have served as well
		p.tuner.addToMargin(mainMargin, v.id, p.smallness(v.cost), -1)
	}
	return p.remove(v.id)
}
