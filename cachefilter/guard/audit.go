package guard

import "time"

// An audit follows one load of a key that the filter denies. A change to the
// key cancels it, since the load may then rightly find a row.
type audit struct {
	found bool
	after uint64 // only a later barrier shows that no change is on its way
}

// Audit checks the guard against the store. Call it in place of Absent, load
// the key, and pass report whether the load found it (false if it failed).
//
// If the guard would have said "absent", the load found the key, and no change
// explains that, then the answer is proven wrong. It is counted and logged, and
// the guard is not trusted again until it has rescanned.
func (g *Guard[K]) Audit(key K) (report func(found bool)) {
	hash := g.hash(key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.denies(hash) || g.audits[hash] != nil {
		return func(bool) {}
	}
	a := new(audit)
	g.audits[hash] = a
	g.progress.audited++
	return func(found bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		switch {
		case g.audits[hash] != a:
		case !found:
			delete(g.audits, hash)
		case g.sole.Load():
			g.failAudit(hash)
		default:
			a.found, a.after = true, g.progress.barriersBegun
			g.requestBarrier()
		}
	}
}

func (g *Guard[K]) cancelAudits(inserted []K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := 0; i < len(inserted) && len(g.audits) > 0; i++ {
		delete(g.audits, g.hash(inserted[i]))
	}
}

// settleAudits decides the audits that waited for a barrier, and reports
// whether the filter passed them all. The caller holds mu.
func (g *Guard[K]) settleAudits(barrier uint64) (passed bool) {
	passed = true
	for hash, a := range g.audits {
		if a.found && barrier > a.after {
			g.failAudit(hash)
			passed = false
		}
	}
	return passed
}

// failAudit records a wrong answer. The caller holds mu.
func (g *Guard[K]) failAudit(hash uint64) {
	delete(g.audits, hash)
	g.progress.wrong++
	if g.HasFeed() {
		// A feed that lost an insert may have lost updates too.
		g.currentAsOf.Store(new(time.Time))
	}
	// A scan that is under way may have missed the same write.
	for _, b := range [...]*build{g.built, g.building} {
		if b != nil {
			g.distrust(b, errWrong)
		}
	}
}
