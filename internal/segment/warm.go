package segment

const (
	// WarmBlock is the most hashes that Warm takes.
	WarmBlock = 32

	// cachedBytes is the size up to which a filter is taken to be in the
	// processor's cache already.
	cachedBytes = 4 << 20
)

// Warm starts to bring the buckets of some hashes into the processor's cache.
func (d *Directory) Warm(block []uint64) {
	if !d.large {
		return
	}
	var words [2 * WarmBlock]*uint64
	l := d.Layout
	for i, hash := range block {
		s, k := d.locate(hash)
		first, second := l.bucketsOf(k)
		words[2*i], words[2*i+1] = &s.words[l.firstSlot(first)/64], &s.words[l.firstSlot(second)/64]
	}
	prefetch(words[:2*len(block)])
}
