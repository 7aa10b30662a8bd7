package guard

import (
	"errors"
	"fmt"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

var (
	errWrong      = errors.New("an audit found a key that the filter denies")
	errWrongAgain = fmt.Errorf("%w: %w, again after a rescan. The likely causes are a ParseKey that spells keys "+
		"otherwise than callers do, a loader that returns a value where no row exists, or one that reads a "+
		"copy which is further behind than ReplicaLag. Mend that and restart", ErrSetup, errWrong)
)

// standbyGrace is how much longer than ReplicaLag a deleted key is not audited.
// A standby that falls behind for a moment is no fault in the set-up.
const standbyGrace = time.Minute

// An audit follows one load of a key that the filter denies. A change to the
// key cancels it, since the load may then rightly find a row.
type audit struct {
	// Once the load has found a row, only a barrier that begins later shows that
	// the row's insertion is not still on its way.
	found        bool
	foundAt      clock.Instant
	afterBarrier uint64 // the last that had been requested

	ofRescan bool // the filter was built after an earlier one was proven wrong
}

// audits are a guard's checks of itself. Guard.mu guards them.
type audits struct {
	open      map[uint64]*audit // by hash
	onStandby doubt.Set         // keys that are gone, but that a standby may still have

	failed    bool // one has proven a filter wrong
	failedKey uint64
}

// restart forgets the audits of earlier filters. The new one lacks any key that was
// deleted just before its scan.
func (a *audits) restart(now clock.Instant, replicaLag time.Duration) {
	clear(a.open)
	if replicaLag > 0 {
		a.onStandby.AddAll(doubt.Lasting(now, replicaLag), now)
	}
}

// excuse ends the audit of a key that is being written. A sole writer calls Changed
// after its commit, so it can also explain a failure afterwards.
func (a *audits) excuse(hash uint64, soleWriter bool) {
	delete(a.open, hash)
	if soleWriter && hash == a.failedKey {
		a.failed = false
	}
}

// Observe checks the guard against a load that runs anyway, and costs no query. Call
// it before the load, and tell report whether that found the key (false if it
// failed). For a key that the guard lets through, it does nothing and takes no lock.
//
// If the guard would have said "absent", the load found the key, and the changes up to
// the next routine barrier do not explain that, then the guard is proven wrong. That is
// counted and logged, and the guard rescans. If it is proven wrong again, the set-up is
// at fault: it is never trusted again, and Ready returns an error that matches [ErrSetup].
func (g *Guard[K]) Observe(key K) (report func(found bool)) { return g.audit(key, false) }

// Audit is [Guard.Observe] for a load that you run in place of Absent, in order to test
// the guard. If the load finds the key, it asks for a barrier at once.
func (g *Guard[K]) Audit(key K) (report func(found bool)) { return g.audit(key, true) }

func (g *Guard[K]) audit(key K, urgent bool) (report func(found bool)) {
	hash := g.hash(key)
	if g.denies(hash) {
		if a := g.beginAudit(hash); a != nil {
			return func(found bool) { g.endAudit(hash, a, found, urgent) }
		}
	}
	return ignoreReport
}

func ignoreReport(bool) {}

func (g *Guard[K]) beginAudit(hash uint64) *audit {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.denies(hash) || g.audits.open[hash] != nil {
		return nil
	}
	if s := &g.audits.onStandby; !s.Empty() && s.Find(hash, g.clock.Now()) != (doubt.Doubt{}) {
		return nil
	}
	a := &audit{ofRescan: g.audits.failed}
	g.audits.open[hash] = a
	g.progress.audited++
	return a
}

func (g *Guard[K]) endAudit(hash uint64, a *audit, found, urgent bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.audits.open[hash] != a:
	case !found:
		delete(g.audits.open, hash)
	case g.sole.Load():
		g.failAudit(hash, a)
	default:
		a.found, a.foundAt, a.afterBarrier = true, g.clock.Now(), g.progress.barriersBegun
		if urgent {
			g.requestBarrier()
		}
	}
}

// excuseFromAudits records a transaction that explains why a load may find a key.
func (g *Guard[K]) excuseFromAudits(c Change[K]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := 0; i < len(c.Inserted) && len(g.audits.open) > 0; i++ {
		delete(g.audits.open, g.hash(c.Inserted[i]))
	}
	if g.config.ReplicaLag > 0 {
		now := g.clock.Now()
		onStandby := doubt.Lasting(now.Plus(g.config.ReplicaLag), standbyGrace)
		for _, key := range c.Deleted {
			g.audits.onStandby.Add(g.hash(key), onStandby, now, doubt.MaxKeys)
		}
	}
}

// settleAudits decides the audits that waited for a barrier, and reports
// whether the filter passed them all. The caller holds mu.
func (g *Guard[K]) settleAudits(barrier uint64, asOf clock.Instant) (passed bool) {
	g.audits.onStandby.Prune(asOf)
	passed = true
	for hash, a := range g.audits.open {
		if a.found && (barrier > a.afterBarrier || asOf > a.foundAt) {
			g.failAudit(hash, a)
			passed = false
		}
	}
	return passed
}

// failAudit records a wrong answer. The caller holds mu.
func (g *Guard[K]) failAudit(hash uint64, a *audit) {
	delete(g.audits.open, hash)
	g.progress.wrong++
	why := errWrong
	if a.ofRescan && g.audits.failed {
		why, g.progress.givenUp, g.progress.reason = errWrongAgain, true, errWrongAgain
	}
	g.audits.failed, g.audits.failedKey = true, hash
	if g.HasFeed() {
		g.currentAsOf.Store(new(moment))
	}
	// A scan that is under way may have missed the same write.
	for _, b := range [...]*build{g.built, g.building} {
		if b != nil {
			g.distrust(b, why)
		}
	}
}
