package segment

import "fmt"

// survey checks everything that s stores, and works out the ledger's used and
// surplus from it.
func (s *Segment) survey() (used int, surplus int64, err error) {
	l := s.layout
	for _, fp := range s.occupied {
		if !s.validFingerprint(fp) {
			return 0, 0, fmt.Errorf("impossible fingerprint %#x", fp)
		}
		used++
		surplus += int64(l.breadth(fp) - 1)
	}
	for id := range s.stash.all {
		if !s.validID(id) {
			return 0, 0, fmt.Errorf("impossible stash entry %#x", id)
		}
		used++
		surplus += int64(l.breadth(id.fp()) - 1)
	}
	for id, n := range s.copies.all {
		if n == 0 || n > maxCount || !s.validID(id) || !s.stores(id) {
			return 0, 0, fmt.Errorf("impossible count %d of entry %#x", n, id)
		}
	}
	return used, surplus, nil
}

// validFingerprint requires a tag, and a tail that has lost no more bits than
// there were splits.
func (s *Segment) validFingerprint(fp uint32) bool {
	l := s.layout
	return uint64(fp) <= l.slotMask && l.tag(fp) != 0 && l.breadth(fp) <= 1<<min(s.depth, max(l.tailBits, 1)-1)
}

func (s *Segment) validID(id entryID) bool {
	l := s.layout
	return id.bucket() < l.Buckets && s.validFingerprint(id.fp()) && l.entryAt(id.bucket(), id.fp()).id() == id
}

// stores reports whether exactly this entry is in a slot or the stash.
func (s *Segment) stores(id entryID) (found bool) {
	s.matchesOf(s.layout.entryAt(id.bucket(), id.fp()), func(m match) { found = found || m.id == id })
	return found
}
