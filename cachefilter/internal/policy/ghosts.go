package policy

import "slices"

const (
	ghostsPerEntry = 3
	bucketGhosts   = 4
	pageBuckets    = 4096
	cachedPages    = 4 // this many stay in the processor's cache
)

// ghosts remembers the scores of keys that have left lately, in buckets that
// each forget their oldest. Pages are made on first use, so that no one call
// pays for a large table.
type ghosts struct {
	pages      [][]bucket
	buckets    uint64
	prefetched uint16 // never read: it keeps the compiler from dropping the loads of prefetch
}

type bucket [bucketGhosts]ghost // newest first

type ghost struct {
	tag   uint16 // | hash (14) | 1 | evictedBit |, or 0 if there is none
	stamp stamp
}

const evictedBit = 1 // clear if the key was still cached when its score was saved

func ghostTag(hash uint64) uint16 { return uint16(hash>>16) | 2 | evictedBit }

func newGhosts(entries int) ghosts {
	buckets := uint64(entries) * ghostsPerEntry / bucketGhosts
	return ghosts{pages: make([][]bucket, (buckets+pageBuckets-1)/pageBuckets), buckets: buckets}
}

func (g *ghosts) bucket(hash uint64) *bucket {
	i := hash >> 32 * g.buckets >> 32 // from other bits than the tag
	page := &g.pages[i/pageBuckets]
	if *page == nil {
		*page = make([]bucket, min(g.buckets, pageBuckets))
	}
	return &(*page)[i%pageBuckets]
}

// prefetch loads the buckets of some keys together, so that their cache misses overlap.
// That saves over a tenth of an insert into a million entries.
func (g *ghosts) prefetch(ids []ID) {
	if len(g.pages) > cachedPages {
		var tags uint16
		for _, id := range ids {
			tags |= g.bucket(uint64(id))[0].tag
		}
		g.prefetched = tags
	}
}

// put adds a key that the bucket does not hold.
func (b *bucket) put(hash uint64, s stamp, evicted bool) {
	g := ghost{ghostTag(hash), s}
	if !evicted {
		g.tag &^= evictedBit
	}
	b[0], b[1], b[2], b[3] = g, b[0], b[1], b[2]
}

// departed reports whether a key was in the main space until it left by another way than eviction.
func (b *bucket) departed(hash uint64) bool {
	return slices.ContainsFunc(b[:], func(g ghost) bool { return g.tag == ghostTag(hash)&^evictedBit })
}

// take returns what is remembered of a key, and forgets it.
func (b *bucket) take(hash uint64) (g ghost, found bool) {
	for i := range b {
		if g = b[i]; g.tag|evictedBit == ghostTag(hash) {
			copy(b[i:], b[i+1:])
			b[bucketGhosts-1] = ghost{}
			return g, true
		}
	}
	return ghost{}, false
}

func (b *bucket) replace(hash uint64, s stamp, evicted bool) {
	b.take(hash)
	b.put(hash, s, evicted)
}
