package policy

const (
	// ristretto takes 350 KB and two goroutines, so a smaller cache does without.
	minJudgedEntries = 800

	// Each key that ristretto's sketch follows costs 30 bytes and each that it
	// holds 200, so in a larger cache it follows a sample of this many.
	maxJudgedEntries = 32 << 10

	probationDivisor = 16 // it holds this fraction of the entries that it follows

	// roundOffers bounds a round, which the cache starts every 4 ms at most unless
	// a caller waits. So a flood costs ristretto about a tenth of a core.
	roundOffers = 192

	// roundUses is ristretto's batch of uses. It keeps part of a batch in a
	// buffer for each processor, where it could wait long or be lost.
	roundUses = 256
)

// probation holds cold entries of the main space while ristretto chooses among
// them. The policy's lock guards it, so ristretto itself is in a judge.
//
//	main -> offers -> ristretto -> reserve -> victim
type probation struct {
	term     term              // zero while there is no probation
	wanted   bool              // the main space has had a victim, so ristretto would have work
	follows  uint64            // keys whose hash is below this take part
	held     map[uint64]victim // by hash: offered, or to be, and not yet named
	offers   []uint64
	mistakes int      // entries of the reserve that were found read or gone, since the last round
	uses     []uint64 // for the sketch
	reserve  []victim // named, oldest first
}

// A term is the life of one judge, which knows only what was offered in it.
type term struct {
	serial  uint64
	entries int // those that the judge follows
}

func (t term) capacity() int { return t.entries / probationDivisor }

func (t term) offers() int { return min(t.capacity()/2, roundOffers) }

func newProbation(serial uint64, entries int) probation {
	followed := min(entries, maxJudgedEntries)
	return probation{
		term:    term{serial, followed},
		follows: HashMask / uint64(entries) * uint64(followed),
		held:    map[uint64]victim{},
	}
}

func (b *probation) report(hash uint64, uses int) {
	for ; uses > 0 && len(b.uses) < roundUses && hash < b.follows; uses-- {
		b.uses = append(b.uses, hash)
	}
}

func (b *probation) wantsOffers() bool { return len(b.offers)+len(b.reserve) < b.term.offers() }

func (b *probation) roundDue() bool {
	return len(b.uses) == roundUses || len(b.offers) > 0 && len(b.offers) >= b.term.offers()/2
}

func (b *probation) takeRound() (r round) {
	r.offers, b.offers = b.offers, nil
	// ristretto's counts fade slowly, so it would keep for long what was hot once,
	// and name what is in use now. For each such mistake one entry, as the map's
	// order has them, leaves without its word.
	drops := min(b.mistakes, len(r.offers))
	b.mistakes = 0
	for hash, v := range b.held {
		if len(r.drops) >= drops {
			break
		}
		delete(b.held, hash)
		r.drops, b.reserve = append(r.drops, hash), append(b.reserve, v)
	}
	if len(b.uses) == roundUses {
		r.uses, b.uses = b.uses, make([]uint64, 0, roundUses)
	}
	return r
}

// offer reports whether v was put on probation.
func (b *probation) offer(v victim) bool {
	hash := v.id.Hash()
	if hash >= b.follows {
		return false
	}
	if _, taken := b.held[hash]; taken { // by an earlier stay of the key
		return false
	}
	b.held[hash] = v
	b.offers = append(b.offers, hash)
	return true
}

// name moves the victims of a round to the reserve, unless they have left probation meanwhile.
func (b *probation) name(hashes []uint64) {
	for _, hash := range hashes {
		if v, ok := b.held[hash]; ok {
			delete(b.held, hash)
			v.named = true
			b.reserve = append(b.reserve, v)
		}
	}
}

// fromProbation trades a cold entry of the main space for one that ristretto has
// named. It returns no victim when ristretto is behind.
func (p *Policy) fromProbation() victim {
	b := &p.probation
	b.wanted = true
	if b.wantsOffers() {
		// ristretto is not told of costs, so an entry that is cold for being large goes at once.
		if v := p.coldest(victim{}, sampleSize); v.cost > 0 && (p.smallness(v.cost) < 0.5 || !b.offer(v)) {
			return v
		}
	}
	for len(b.reserve) > 0 {
		v := b.reserve[0]
		if b.reserve = b.reserve[1:]; p.stillUnread(v) {
			return v
		}
		b.mistakes++
	}
	return victim{}
}

// endProbation returns its entries to the main space. The next round closes the judge.
func (p *Policy) endProbation() {
	b := &p.probation
	for _, v := range b.held {
		b.reserve = append(b.reserve, v)
	}
	for _, v := range b.reserve {
		if p.store.Find(v.id) != nil {
			p.main.push(v.id, v.stamp, v.cost)
		}
	}
	*b = probation{}
}
