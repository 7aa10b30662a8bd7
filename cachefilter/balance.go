package cachefilter

const (
	firstWindowShare = 0.10
	minWindowShare   = 0.01
	maxWindowShare   = 0.80

	marginDivisor = 16 // the margin of each space is this fraction of the cache
	stepEntries   = 3  // how far one return moves the window's size

	// Heat is a moving average over about heatMemory victims.
	heatMemory = 32
	loopHeat   = 0.65 // above this, the main space has nothing to spare
	maxHeat    = 0.90 // above this no victim is pardoned, so eviction always ends
)

// A balance sets the window's share of the cache, from the keys that come back
// soon after they left. One that ristretto refused would have been a hit in a
// slightly larger window; one that it evicted, in a slightly larger main space.
// The share moves until the two are equally common. It needs no count of hits,
// so it costs readers nothing.
type balance struct {
	share, step      float64
	refused, evicted ghosts

	// heat is the share of ristretto's victims that were in use. In a loop
	// nearly all are, and refused keys come back however large the window.
	heat float64
}

func (b *balance) resize(entries int) {
	margin := max(entries/marginDivisor, 4)
	b.refused, b.evicted = make(ghosts, margin), make(ghosts, margin)
	b.step = stepEntries / float64(entries)
}

func (b *balance) arrive(hash uint64) {
	refused := b.refused.take(hash)
	switch {
	case refused && b.heat <= loopHeat:
		b.share = min(b.share+b.step, maxWindowShare)
	case refused || b.evicted.take(hash):
		b.share = max(b.share-b.step, minWindowShare)
	}
}

// pardons decides whether a loser of a round stays after all, and takes note.
func (b *balance) pardons(hash uint64, refused, used bool) bool {
	switch {
	case refused:
		b.refused.put(hash)
	case used && b.heat < maxHeat:
		b.heat += (1 - b.heat) / heatMemory
		return true
	default:
		b.heat -= b.heat / heatMemory
		b.evicted.put(hash)
	}
	return false
}

// ghosts remembers about as many recent hashes as it has cells: each overwrites
// the one that was in its cell.
type ghosts []uint16

func (g ghosts) cell(hash uint64) (cell *uint16, mark uint16) {
	return &g[(hash>>32)*uint64(len(g))>>32], uint16(hash) | 1
}

func (g ghosts) put(hash uint64) {
	cell, mark := g.cell(hash)
	*cell = mark
}

// take reports whether hash is remembered, and forgets it.
func (g ghosts) take(hash uint64) bool {
	if len(g) == 0 {
		return false
	}
	cell, mark := g.cell(hash)
	if *cell != mark {
		return false
	}
	*cell = 0
	return true
}
