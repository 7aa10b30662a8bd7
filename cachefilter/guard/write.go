package guard

import (
	"context"
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

const changedPerLock = 256 // keys

// Write runs a change to the row with the given key, and returns its error.
// The key is let through from before the change starts, whatever the change
// returns, since a write that fails may have committed. With a SoleWriter, it
// may commit up to a minute later.
func (g *Guard[K]) Write(ctx context.Context, key K, write func(context.Context) error) error {
	hash := g.hash(key)
	if err := g.beginWrite(hash); err != nil {
		return err
	}
	failed := true // unless it returns
	defer func() {
		g.endWrite(hash, failed)
		if g.member != nil {
			g.member.Report([]K{key})
		}
	}()
	err := write(ctx)
	failed = err != nil
	return err
}

// Changed does what [Guard.Write] does, for rows that were just committed: those
// whose keys the store generated, or the many of one transaction. From its
// return, none of the keys that exist is ruled out. It does not call OnChange.
func (g *Guard[K]) Changed(keys ...K) {
	for chunk := range slices.Chunk(keys, changedPerLock) {
		g.changed(chunk)
	}
	if g.member != nil && len(keys) > 0 {
		g.member.Report(keys)
	}
}

func (g *Guard[K]) changed(keys []K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.progress.closed {
		return
	}
	now := g.clock.Now()
	for _, key := range keys {
		hash := g.hash(key)
		g.pin(hash)
		g.handOver(hash, now)
	}
}

func (g *Guard[K]) beginWrite(hash uint64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.progress.closed {
		return ErrClosed
	}
	g.pin(hash)
	return nil
}

func (g *Guard[K]) endWrite(hash uint64, failed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	if failed {
		g.failedWrites.add(hash, now)
	}
	g.failedWrites.dropBefore(now-clock.Instant(doubt.CommitGrace), func(uint64) {})
	g.handOver(hash, now)
}

// pin lets a key through until handOver. The caller holds mu.
func (g *Guard[K]) pin(hash uint64) {
	g.pins.add(hash)
	g.audits.excuse(hash, !g.HasFeed())
}

// handOver leaves a pinned key, whose write is over, to the filter: after the
// next barrier, or at once with a SoleWriter. The caller holds mu.
func (g *Guard[K]) handOver(hash uint64, now clock.Instant) {
	if g.HasFeed() {
		g.pins.finished.add(hash, now)
		// No lease from before MaxLag ago is good, so pins do not pile up
		// while the feed is down.
		g.pins.releaseBefore(now - clock.Instant(g.config.MaxLag))
		return
	}
	// A scan that starts from now on sees the row, unless the commit is still
	// to come. One that is running may have passed it.
	if b := g.building; b != nil {
		b.written = append(b.written, hash)
		b.writes++
	}
	if b := g.built; b != nil {
		g.addWritten(b, hash)
		b.writes++
		b.rescanIfDue()
	}
	g.pins.release(hash)
}
