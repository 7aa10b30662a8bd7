package segment

// kick makes room for e, whose buckets are full, by the shortest chain of
// moves. It deepens the search one move at a time, which visits buckets in
// breadth-first order and needs no queue. A shortest chain never passes a
// bucket twice, so its moves cannot disturb one another.
func (s *Segment) kick(e entry) bool {
	budget := int(s.layout.MaxKicks)
	for moves := 1; budget > 0; moves++ {
		for _, bucket := range [...]uint32{e.first, e.second} {
			if at := s.moveChain(bucket, moves, &budget); at != noSlot {
				s.set(at, e.fp)
				return true
			}
		}
	}
	return false
}

// moveChain looks for a chain of exactly the given moves from a full bucket to an
// empty slot. Nothing moves until one is found; then the recursion unwinds
// from the far end. It returns a slot of the bucket that is safe to overwrite,
// or noSlot.
func (s *Segment) moveChain(bucket uint32, moves int, budget *int) slot {
	if *budget == 0 {
		return noSlot
	}
	l := s.layout
	if moves == 1 {
		if *budget--; !l.packed {
			return s.moveOneOut(bucket)
		}
	}
	from := l.firstSlot(bucket)
	for range l.BucketSize {
		fp := s.get(from)
		other := l.other(bucket, l.tag(fp))
		var to slot
		if moves == 1 {
			to = s.freeSlot(other)
		} else {
			to = s.moveChain(other, moves-1, budget)
		}
		if to != noSlot {
			s.set(to, fp)
			s.announceErase()
			return from
		}
		from += slot(l.FingerprintBits)
	}
	return noSlot
}

// announceErase makes the lookups that are under way start again. A writer
// calls it when an entry's replacement is in place, before it erases the entry.
func (s *Segment) announceErase() { s.version.Add(versionStep) }
