package policy

import (
	"math"
	"math/rand/v2"
)

const (
	// A duel stays open while the cache turns over once. So these bound how many start meanwhile.
	maxDuels        = 256
	minDuelInterval = 5 // contests

	leadSmoothing = 1.0 / 16 // the weight of one duel in a lead

	// How far the tuner moves in one turnover, if every duel goes the same way.
	windowGrowth     = 1.5 // of the budget
	windowShrinkage  = 0.1 // of the budget, and the whole of the window's share besides
	recencyDoublings = 64

	recencyHurdle = 0.2  // the lead that recency needs, so that chance does not raise it
	recencySeed   = 0.05 // lets a weight of 0 be doubled
	maxRecency    = 64   // here the order of eviction is as good as LRU's
)

// A duel asks which is wanted first: a candidate, or a cold entry of the main space.
// It does not matter which of them stays, since a miss is noticed as well as a hit.
//
// Margins see only keys that return at once. Duels see a whole turnover ahead, so they
// find a far larger window, and show when high scores belong to keys that nobody wants any more.
type duel struct {
	candidate, rival ID
	costRatio        float32 // the rival's cost over the candidate's

	unread   bool // the candidate was not read in the window
	newer    bool // it was used after the rival, so LRU would have kept it for longer
	disputed bool // it is newer, and yet has the lower score
	large    bool // it was refused by Accepts
}

// duelDue counts a contest, or several for a large candidate. If a duel is due, it ends the oldest to make room.
func (t *tuner) duelDue(smallness float32) bool {
	if t.untilDuel -= int(clamp(float64(1/smallness), 1, 16)); t.untilDuel > 0 {
		return false
	}
	t.untilDuel = 1 + rand.IntN(2*t.duelInterval()-1) // at random, or it could keep step with the workload
	t.nextDuel = (t.nextDuel + 1) % len(t.duels)
	if d := &t.duels[t.nextDuel]; d.rival != 0 {
		t.endDuel(d, t.wasRead(d.candidate), t.wasRead(d.rival), false)
	}
	return true
}

func (t *tuner) duelInterval() int { return t.entries / len(t.duels) }

func (t *tuner) startDuel(d duel) {
	if _, i, found := t.watchlist.find(d.rival.Hash()); found && (t.duels[i].rival == d.rival || t.duels[i].candidate == d.rival) {
		return // its cell can lead to one duel only
	}
	t.duels[t.nextDuel] = d
	t.watchlist.add(d.candidate.Hash(), duelShift, t.nextDuel)
	t.watchlist.add(d.rival.Hash(), duelShift, t.nextDuel)
}

func (t *tuner) wasRead(id ID) bool {
	n := t.store.Find(id)
	return n != nil && n.hits() > 0
}

// askedInDuel ends d if the key is in it. A hit on the other key came before a miss
// of this one. Two hits are a draw, since their order is not known.
func (t *tuner) askedInDuel(d *duel, hash uint64, missed bool) {
	switch hash {
	case d.candidate.Hash():
		if missed { // the hand must find idle entries, even if no candidate has a score to offer
			t.extraLooks = min(t.extraLooks+2*t.duelInterval(), t.entries)
		}
		rivalRead := t.wasRead(d.rival)
		t.endDuel(d, !missed || !rivalRead, rivalRead, missed)
	case d.rival.Hash():
		candidateRead := t.wasRead(d.candidate)
		t.endDuel(d, candidateRead, !missed || !candidateRead, false)
	}
}

func (t *tuner) endDuel(open *duel, candidateWon, rivalWon, candidateMissed bool) {
	d := *open
	if *open = (duel{}); candidateWon == rivalWon {
		return
	}
	vote := math.Sqrt(clamp(float64(d.costRatio), 1.0/16, 16)) // a win counts for more if it took less room
	if rivalWon {
		vote = -1 / vote
	}
	// In a loop the candidate is often wanted first, but it is never the newer.
	regretted := candidateWon && candidateMissed && d.newer
	if d.unread && (regretted || rivalWon) {
		t.voteOnWindow(vote)
	}
	if d.disputed {
		t.voteOnRecency(vote)
	}
	if d.large && regretted {
		t.largeTrust = maxLargeTrust
	}
}

// voteOnWindow moves the share if a vote agrees with the lead, and faster the clearer that is.
func (t *tuner) voteOnWindow(vote float64) {
	t.windowLead += (vote - t.windowLead) * leadSmoothing
	if lead := clamp(t.windowLead, -1, 1); lead > 0 && vote > 0 {
		t.moveShare(lead * windowGrowth / float64(len(t.duels)))
	} else if lead < 0 && vote < 0 {
		t.moveShare(lead * (windowShrinkage + t.share) / float64(len(t.duels)))
	}
}

// voteOnRecency does the same for the weight of recency.
func (t *tuner) voteOnRecency(vote float64) {
	t.recencyLead += (vote - t.recencyLead) * leadSmoothing
	if lead := clamp(t.recencyLead, -1, 1) - recencyHurdle; lead*vote > 0 {
		doublings := clamp(lead*recencyDoublings/float64(len(t.duels)), -1, 1)
		t.recency = clamp((t.recency+recencySeed)*math.Exp2(doublings)-recencySeed, 0, maxRecency)
	}
}

// holdDuel pits a candidate against a rival that is chosen afresh. The victim would
// not do: it can be the same for a long time, and then says little of the main space.
func (p *Policy) holdDuel(candidate entry, d duel) {
	rival := p.coldest(entry{}, sampleSize)
	if !rival.exists() {
		return
	}
	d.candidate, d.rival = candidate.id, rival.id
	d.costRatio = float32(rival.cost) / float32(candidate.cost)
	d.newer = p.clock.since(candidate.usedAt) <= p.clock.since(rival.usedAt)
	d.disputed = d.newer && p.clock.age(candidate.score) > p.clock.age(rival.score)
	if d.unread || d.disputed {
		p.tuner.startDuel(d)
	}
	p.victim = p.keepColder(p.victim, rival)
}
