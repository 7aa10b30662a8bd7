package guard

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
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.denies(key) || g.audits[key] != nil || key != key { //nolint:gocritic // NaN
		return func(bool) {}
	}
	a := new(audit)
	g.audits[key] = a
	g.progress.audited++
	return func(found bool) {
		g.mu.Lock()
		defer g.mu.Unlock()
		switch {
		case g.audits[key] != a:
		case !found:
			delete(g.audits, key)
		case g.sole:
			g.convict(key)
		default:
			a.found, a.after = true, g.progress.barriersBegun
			g.nudge()
		}
	}
}

func (g *Guard[K]) cancelAudits(c Change[K]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := 0; i < len(c.Inserted) && len(g.audits) > 0; i++ {
		delete(g.audits, c.Inserted[i])
	}
}

// convictsByAudit decides the audits that waited for a barrier, and reports
// whether any found a wrong answer. The caller holds mu.
func (g *Guard[K]) convictsByAudit(barrier uint64) (wrong bool) {
	for key, a := range g.audits {
		if a.found && barrier > a.after {
			g.convict(key)
			wrong = true
		}
	}
	return wrong
}

// convict records a wrong answer. The caller holds mu.
func (g *Guard[K]) convict(key K) {
	delete(g.audits, key)
	g.progress.wrong++
	// A scan that is under way may have missed the same write.
	for _, b := range [...]*build{g.built, g.building} {
		if b != nil {
			g.distrust(b, errWrong)
		}
	}
}
