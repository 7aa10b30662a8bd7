package cachefilter

// This file has the policy's decisions: when eviction is due, what each round
// offers to ristretto, and what becomes of the losers.

const (
	// slackDivisor sets how far eviction may fall behind before writers must
	// help: 1/32 of MaxCost.
	slackDivisor = 32

	// roundSize bounds the entries handled in one hold of the lock.
	roundSize = 256
)

// debt returns how much cost is due to be offered from each space.
//
// While there is room, the window may exceed its target by that much. So a
// cache under half full needs no ristretto, and one that is filling hands its
// entries over gradually. The main space owes only when it must shrink.
func (p *policy[K, V]) debt() (fromWindow, fromMain int64) {
	room, excess := p.budget()-p.cost(), p.window.cost-p.windowTarget()
	return max(excess-max(room, 0), 0), max(-room-max(excess, 0), 0)
}

func (p *policy[K, V]) owed() int64 {
	fromWindow, fromMain := p.debt()
	return fromWindow + fromMain
}

func (p *policy[K, V]) hasWork() bool { return p.owed() > 0 || len(p.dropped) >= roundSize }

// behind reports whether writers must help with eviction.
func (p *policy[K, V]) behind() bool { return p.cost()-p.budget() > p.budget()/slackDivisor }

// shed returns an entry, already out of its queue, to evict without asking
// ristretto, or nil. When ristretto cannot keep up with a flood of writes,
// it gives up the entries that ristretto would know nothing about.
func (p *policy[K, V]) shed() *entry[K, V] {
	if p.window.cost <= p.windowTarget() || p.main.len == 0 {
		return nil
	}
	// Passing over entries of use keeps them from ristretto, so it is done only
	// where they are a small part of the window. They come in runs of up to a round.
	const smallPart = 256
	for range 1 + min(p.window.len/smallPart, 2*roundSize) {
		e := p.window.front
		p.window.remove(e)
		if e.place == onTrial && e != p.newest && !e.used.Load() {
			p.departed.put(e.hash)
			return e
		}
		p.window.push(e)
	}
	return nil
}

// expectedEntries estimates how many entries the full cache will hold. It is
// called only when the cache is at least half full.
func (p *policy[K, V]) expectedEntries() int {
	const least = 16
	return max(int(float64(p.window.len+p.main.len)*float64(p.budget())/float64(p.cost())), least)
}

// restart takes every entry back into the window, for a new ranker.
func (p *policy[K, V]) restart(entries int) {
	for e := p.main.front; e != nil; e = e.next {
		e.place = proven
	}
	p.window.prepend(&p.main)
	p.dropped, p.departed = nil, make(ghosts, entries)
	p.balance.resize(entries)
}

// plan fills in the next round. The entries that it offers join the main space.
func (p *policy[K, V]) plan(r *round) {
	r.dropped, p.dropped = p.dropped, r.dropped[:0]
	r.offers = r.offers[:0]

	fromWindow, fromMain := p.debt()
	// An entry offered again, under a lower budget, makes ristretto choose
	// between it and others.
	for n := min(p.main.len, roundSize); fromMain > 0 && n > 0; n-- {
		e := p.main.front
		fromMain -= e.cost
		r.dropped = append(r.dropped, e.id())
		p.main.remove(e)
		p.offer(e, r)
	}
	for chances := min(p.window.len, roundSize); fromWindow > 0 && len(r.offers) < roundSize; {
		e := p.window.front
		p.window.remove(e)
		switch {
		case e == p.newest:
			p.window.push(e)
		case chances > 0 && e.used.Load():
			chances--
			p.renew(e)
		default:
			fromWindow -= e.cost
			p.offer(e, r)
		}
	}
	r.used, p.used = p.used, r.used[:0]
	r.budget = p.budget() - min(p.window.cost, p.windowTarget())
}

func (p *policy[K, V]) offer(e *entry[K, V], r *round) {
	e.place = inMain
	p.main.push(e)
	r.offers = append(r.offers, offer{e.id(), e.cost})
}

// lost returns the entry that a round cost its place, already out of its
// queue, or nil. A key that was deleted and set again since the round was
// planned is in the window, and stays.
func (p *policy[K, V]) lost(x *index[K, V], l loser) *entry[K, V] {
	for salt := range int(p.maxSalt) + 1 {
		e := x.findSalted(l.id-uint64(salt), uint16(salt))
		if e == nil || e.place != inMain {
			continue
		}
		p.main.remove(e)
		if p.balance.pardons(e.hash, l.refused, e.used.Load()) {
			p.renew(e)
			return nil
		}
		p.departed.put(e.hash)
		return e
	}
	return nil
}
