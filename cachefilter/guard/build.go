package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/cuckoocache/cuckoocache/segmented"
)

// A SoleWriter cannot tell a delete from an update, so any write may have left a
// dead key in the filter. It rescans after writes to a quarter of the keys, which
// costs four scanned keys for each write.
const (
	keysPerWrite = 4
	minWrites    = 128
)

// Reasons to scan again, other than a failure of the source.
var (
	errFull = errors.New("the filter is full")

	errRebuild  = errors.New("the filter is due for a rebuild") // nothing is wrong
	errDeadKeys = fmt.Errorf("%w: many keys may have been deleted", errRebuild)
	errSole     = fmt.Errorf("%w: the source is a SoleWriter", errRebuild)
)

// A build is one scan of the source and the filter that comes of it.
type build struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc // ends the build's feed and starts another
	filter  *segmented.Filter       // nil if the source has no keys
	scanned int

	// For a SoleWriter, under Guard.mu:
	writes  int      // since the scan began
	written []uint64 // hashes of the keys written during the scan
}

func (g *Guard[K]) newBuild(ctx context.Context) *build {
	b := new(build)
	b.ctx, b.cancel = context.WithCancelCause(Listen(ctx,
		func(what string) { g.noteWait(b, what) },
		func() { g.foundSoleWriter(b) }))
	return b
}

func (g *Guard[K]) noteWait(b *build, what string) {
	g.update(func(p *progress) {
		if b.ctx.Err() == nil {
			p.waitingFor = what
		}
	})
}

// foundSoleWriter ends b, which took no note of writes during its scan.
func (g *Guard[K]) foundSoleWriter(b *build) {
	g.update(func(*progress) {
		if g.HasFeed() {
			g.becomeSole()
			b.cancel(errSole)
		}
	})
}

// beginScan readies b for the keys of a feed that has just opened.
func (g *Guard[K]) beginScan(b *build, feed Feed[K]) {
	g.update(func(p *progress) {
		p.waitingFor = ""
		if _, sole := feed.(soleWriter[K]); sole {
			g.becomeSole()
		}
		if g.sole.Load() {
			g.pins.releaseBefore(always) // those from before that was known
			for _, write := range g.failedWrites {
				b.written = append(b.written, write.hash)
			}
		}
	})
}

// install makes a finished scan the guard's filter. With a feed it is trusted
// only from the first barrier.
func (g *Guard[K]) install(b *build) {
	g.update(func(p *progress) {
		g.building, g.built, p.waitingFor = nil, b, ""
		p.builds++
		g.audits.restart(g.clock.Now(), g.config.ReplicaLag)
		for _, hash := range b.written {
			g.addWritten(b, hash)
		}
		b.written = nil
		b.rescanIfDue()
		if p.givenUp { // by an audit of the filter that served during this scan
			g.distrust(b, errWrongAgain)
		}
		if g.sole.Load() && g.built == b && !errors.Is(context.Cause(b.ctx), errWrong) {
			g.lease.Store(&lease{b.filter, always})
			p.reason = nil
		}
	})
}

// addWritten adds a key that a SoleWriter wrote. The caller holds mu.
func (g *Guard[K]) addWritten(b *build, hash uint64) {
	if b.filter == nil {
		return
	}
	// With no deletes, a key can rely on another's fingerprint.
	if _, err := b.filter.AddIfAbsentHash(hash); err != nil {
		g.distrust(b, errFull)
	}
}

// rescanIfDue starts a rescan when enough keys may be dead. The caller holds mu.
func (b *build) rescanIfDue() {
	if b.writes >= max(b.scanned/keysPerWrite, minWrites) {
		b.cancel(errDeadKeys)
	}
}

// apply brings one transaction into b's filter and the cache.
func (g *Guard[K]) apply(b *build, c Change[K]) {
	if b.filter == nil {
		g.notify(c)
		return
	}
	// Inserts go first, so that a key which the transaction deleted and
	// inserted again is never denied.
	for _, key := range c.Inserted {
		if b.filter.AddHash(g.hash(key)) != nil {
			g.update(func(*progress) { g.distrust(b, errFull) })
			return
		}
	}
	// No new audit can start for the inserted keys now, and none yet for the deleted ones.
	g.excuseFromAudits(c)
	g.notify(c)
	for _, key := range c.Deleted {
		b.filter.DeleteHash(g.hash(key))
	}
}

// notify tells the cache of a transaction.
func (g *Guard[K]) notify(c Change[K]) {
	if c.All {
		g.config.OnReset()
		return
	}
	for _, keys := range [...][]K{c.Inserted, c.Updated, c.Deleted} {
		if len(keys) > 0 {
			g.config.OnChange(keys)
		}
	}
}

// distrust stops the use of b for good. The caller holds mu.
func (g *Guard[K]) distrust(b *build, why error) {
	if g.built == b {
		g.built = nil
		g.lease.Store(nil)
		g.progress.reason = why
	}
	b.cancel(why)
}
