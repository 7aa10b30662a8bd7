package policy

const (
	ghostsPerEntry = 2.5
	bucketGhosts   = 4
	pageBuckets    = 4096
	cachedPages    = 4 // this many stay in the processor's cache
)

// ghosts remembers the scores of keys that have left lately, in buckets that
// each forget their oldest. Pages are made on first use, so that no one call
// pays for a large table.
type ghosts struct {
	pages   [][]bucket
	buckets uint64
	loaded  uint16 // keeps the compiler from dropping the loads of prefetch
}

type bucket [bucketGhosts]ghost // newest first

type ghost struct {
	mark  uint16 // | hash (14) | 1 | evictedBit |, or 0 if there is none
	stamp stamp
}

const evictedBit = 1 // clear if the key was still cached when its score was saved

func (g ghost) evicted() bool { return g.mark&evictedBit != 0 }

// mark and spread take separate bits of a hash: spread's result is below n.
func mark(hash uint64) uint16      { return uint16(hash>>16) | 2 | evictedBit }
func spread(hash, n uint64) uint64 { return hash >> 32 * n >> 32 }

func newGhosts(entries int) ghosts {
	buckets := uint64(float64(entries) * ghostsPerEntry / bucketGhosts)
	return ghosts{pages: make([][]bucket, (buckets+pageBuckets-1)/pageBuckets), buckets: buckets}
}

func (g *ghosts) bucket(hash uint64) *bucket {
	i := spread(hash, g.buckets)
	page := &g.pages[i/pageBuckets]
	if *page == nil {
		*page = make([]bucket, min(g.buckets, pageBuckets))
	}
	return &(*page)[i%pageBuckets]
}

// prefetch overlaps the cache misses of a large table.
func (g *ghosts) prefetch(ids []ID) {
	if len(g.pages) > cachedPages {
		var marks uint16
		for _, id := range ids {
			marks |= g.bucket(uint64(id))[0].mark
		}
		g.loaded = marks
	}
}

// put adds a key that the bucket does not hold.
func (b *bucket) put(hash uint64, s stamp, evicted bool) {
	g := ghost{mark(hash), s}
	if !evicted {
		g.mark &^= evictedBit
	}
	b[0], b[1], b[2], b[3] = g, b[0], b[1], b[2]
}

// take returns what is remembered of a key, and forgets it.
func (b *bucket) take(hash uint64) (g ghost, found bool) {
	for i := range b {
		if g = b[i]; g.mark|evictedBit == mark(hash) {
			for ; i < bucketGhosts-1; i++ {
				b[i] = b[i+1]
			}
			b[i] = ghost{}
			return g, true
		}
	}
	return ghost{}, false
}

func (b *bucket) replace(hash uint64, s stamp, evicted bool) {
	b.take(hash)
	b.put(hash, s, evicted)
}
