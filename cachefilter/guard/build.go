package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/cuckoocache/cuckoocache/segmented"
)

const (
	minCapacity = 1 << 10
	scanChunk   = 1 << 12 // hashes

	// A SoleWriter cannot tell a delete from an update, so any write may have
	// left a dead key in the filter. It rescans after writes to a quarter of
	// the keys, which costs four scanned keys for each write.
	keysPerStaleWrite = 4
	minStaleWrites    = 128
)

// Reasons to scan again, other than a failure of the source.
var (
	errFull  = errors.New("the filter is full")
	errStale = errors.New("many keys may have been deleted")
	errWrong = errors.New("an audit found a key that the filter denies")
)

// A build is one scan of the source and the filter that comes of it.
type build struct {
	cancel  context.CancelCauseFunc // ends the build's feed and starts another
	filter  *segmented.Filter
	scanned int

	// For a SoleWriter, under Guard.mu:
	written []uint64 // hashes of the keys written during the scan
	writes  int
}

// scan fills b's filter from the feed's snapshot. The hashes are gathered
// first, because a filter of the right size has a quarter of the false
// positives of one that grew.
func (g *Guard[K]) scan(ctx context.Context, feed Feed[K], b *build) error {
	var chunks [][]uint64
	for key, err := range feed.Keys(ctx) {
		if err != nil {
			return fmt.Errorf("scanning keys: %w", err)
		}
		if b.scanned%scanChunk == 0 {
			if ctx.Err() != nil {
				break
			}
			chunks = append(chunks, make([]uint64, 0, scanChunk))
		}
		chunks[len(chunks)-1] = append(chunks[len(chunks)-1], g.hash(key))
		b.scanned++
	}
	// An iterator may end quietly when its context does.
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	filter, err := segmented.New(segmented.Config{Capacity: max(b.scanned+b.scanned/8, minCapacity)})
	for i := 0; err == nil && i < len(chunks); i++ {
		_, err = filter.AddHashBatch(chunks[i])
	}
	b.filter = filter
	return err
}

// admit adds a key that a SoleWriter wrote. The caller holds mu.
func (g *Guard[K]) admit(b *build, hash uint64) {
	// With no deletes, a key can rely on another's fingerprint.
	if _, err := b.filter.AddIfAbsentHash(hash); err != nil {
		g.distrust(b, errFull)
	}
}

// rescanIfStale starts a rescan when enough keys may be dead. The caller holds mu.
func (b *build) rescanIfStale() {
	if b.writes >= max(b.scanned/keysPerStaleWrite, minStaleWrites) {
		b.cancel(errStale)
	}
}

// apply brings one transaction into b's filter and the cache.
func (g *Guard[K]) apply(b *build, c Change[K]) {
	// Inserts go first, so that a key which the transaction deleted and
	// inserted again is never denied.
	for _, key := range c.Inserted {
		if b.filter.AddHash(g.hash(key)) != nil {
			g.mu.Lock()
			g.distrust(b, errFull)
			g.mu.Unlock()
			return
		}
	}
	g.cancelAudits(c) // only now can no new audit start for these keys
	for _, keys := range [...][]K{c.Inserted, c.Updated, c.Deleted} {
		if len(keys) > 0 && g.config.OnChange != nil {
			g.config.OnChange(keys)
		}
	}
	for _, key := range c.Deleted {
		b.filter.DeleteHash(g.hash(key))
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
