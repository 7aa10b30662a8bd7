package segment

// ContainsBatch sets out[i] to whether hashes[i] may be present.
func (d *Directory) ContainsBatch(hashes []uint64, out []bool) {
	if !d.repaysRound(len(hashes), d.Layout.hasKernel()) {
		d.containsEach(hashes, out)
		return
	}
	var r round
	for len(hashes) > 0 {
		n := min(len(hashes), RoundSize)
		r.load(d, hashes[:n])
		answered := 0
		if n >= minRound && d.Layout.hasKernel() {
			answered = r.containsVectors(d, hashes[:n], out)
		}
		d.containsEach(hashes[answered:n], out[answered:])
		hashes, out = hashes[n:], out[n:]
	}
}

func (d *Directory) containsEach(hashes []uint64, out []bool) {
	for i, hash := range hashes {
		out[i] = d.Contains(hash, nil, true)
	}
}

// AddRound adds hashes[:n] of at most RoundSize, where hashes[n] is the first
// that found no room. Those of one segment share the cost of its lock. A hash
// that is not the usual case goes to addOne, with no lock held.
func (d *Directory) AddRound(hashes []uint64, addOne func(hash uint64) error) (n int, err error) {
	if !d.repaysRound(len(hashes), !d.Layout.packed) {
		for i, hash := range hashes {
			if err := addOne(hash); err != nil {
				return i, err
			}
		}
		return len(hashes), nil
	}
	var a adder
	a.load(d, hashes)
	a.link(len(hashes))
	for i, hash := range hashes {
		if a.added[i] || !d.Layout.packed && a.addRun(d, uint8(i)) {
			continue
		}
		if err := addOne(hash); err != nil {
			for later := i + 1; later < len(hashes); later++ {
				if a.added[later] {
					d.Delete(hashes[later])
				}
			}
			return i, err
		}
	}
	return len(hashes), nil
}

// An adder is a round of hashes to add.
type adder struct {
	round
	next  [RoundSize]uint8 // the next hash that is likely to share a slot, or 0
	added [RoundSize]bool
}

func (a *adder) link(n int) {
	var heads [RoundSize]uint8 // by the low byte of the slot
	for i := n - 1; i >= 0; i-- {
		head := &heads[uint8(a.slot[i])]
		a.next[i], *head = *head, uint8(i)
	}
}

// addRun adds the given hash and those that follow it in its slot, until one is
// not the usual case. It reports whether the first was.
func (a *adder) addRun(d *Directory, first uint8) bool {
	slot := a.slot[first]
	s := d.slots[slot].Load()
	s.mu.Lock()
	for i := first; s.addUnmatched(a.entry(i, s)); {
		a.added[i] = true
		if i = a.next[i]; i == 0 || a.slot[i] != slot {
			break
		}
	}
	s.mu.Unlock()
	return a.added[first]
}
