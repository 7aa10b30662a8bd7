package store

import (
	"slices"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

const (
	groupBuckets = 2
	blockGroups  = 64 // a block is swept in one hold of the lock
)

// deadlines finds the entries of a table that are due to be reclaimed. Readers
// check the clock themselves, so this only frees memory and budget.
//
// It is a two-level tree of lower bounds on the time: one for each group of
// buckets, and one for each block of groups. A bound that is too early costs one
// needless look. So an entry that is renewed, read or removed needs no work
// here, as it would in a heap or a timer wheel, and the tree takes about a
// byte an entry.
type deadlines struct {
	groups, blocks []clock.Instant // nil until an entry can expire
}

// note records a time for one of a table's buckets.
func (d *deadlines) note(bucket, buckets int, due clock.Instant) {
	if due == clock.Never {
		return
	}
	if d.groups == nil {
		never := []clock.Instant{clock.Never}
		d.groups = slices.Repeat(never, (buckets-1)/groupBuckets+1)
		d.blocks = slices.Repeat(never, (len(d.groups)-1)/blockGroups+1)
	}
	if group := bucket / groupBuckets; due < d.groups[group] {
		d.groups[group] = due
		d.blocks[group/blockGroups] = min(d.blocks[group/blockGroups], due)
	}
}

// soonest returns a time before which nothing is due.
func (t *table[K, V]) soonest() clock.Instant {
	if t == nil || t.deadlines.blocks == nil {
		return clock.Never
	}
	return slices.Min(t.deadlines.blocks)
}

// sweep returns the entries of one block that are due at now, if any block may
// have some. It forgets them, so the caller must remove them.
func (t *table[K, V]) sweep(now clock.Instant, l Lifetimes) (due []*Entry[K, V]) {
	if t == nil {
		return nil
	}
	d := &t.deadlines
	block := slices.IndexFunc(d.blocks, func(bound clock.Instant) bool { return bound <= now })
	if block < 0 {
		return nil
	}
	d.blocks[block] = clock.Never
	for group := block * blockGroups; group < min((block+1)*blockGroups, len(d.groups)); group++ {
		if d.groups[group] <= now {
			d.groups[group] = clock.Never
			first := group * groupBuckets
			for e := range entriesOf(t.buckets[first:min(first+groupBuckets, len(t.buckets))]) {
				if at := e.reclaimAt(l); at <= now {
					due = append(due, e)
				} else {
					d.groups[group] = min(d.groups[group], at)
				}
			}
		}
		d.blocks[block] = min(d.blocks[block], d.groups[group])
	}
	return due
}
