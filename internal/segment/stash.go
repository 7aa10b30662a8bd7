package segment

import "sync/atomic"

// stashSize fills a cache line. The stash is empty below the safe load, but
// for bad luck in a small table.
const stashSize = 8

// A stash holds the entryIDs that found no slot, in any order. Zero is free.
type stash [stashSize]atomic.Uint64

func (st *stash) get(i int) entryID { return entryID(st[i].Load()) }

func (st *stash) all(yield func(entryID) bool) {
	for i := range st {
		if id := st.get(i); id != 0 && !yield(id) {
			return
		}
	}
}

func (st *stash) len() (n int) {
	for range st.all {
		n++
	}
	return n
}

func (s *Segment) stashed() bool { return s.version.Load()&flagStashed != 0 }

func (l *Layout) idCovers(id entryID, e entry) bool {
	return id.bucket() == e.id().bucket() && l.covers(id.fp(), e.fp)
}

func (s *Segment) stashHolds(e entry) bool {
	for i := range s.stash {
		if s.layout.idCovers(s.stash.get(i), e) {
			return true
		}
	}
	return false
}

func (s *Segment) pushStash(id entryID) bool {
	for i := range s.stash {
		if s.stash.get(i) == 0 {
			s.stash[i].Store(uint64(id))
			s.version.Or(flagStashed)
			return true
		}
	}
	return false
}

// dropStash erases an entry. The caller has announced it.
func (s *Segment) dropStash(i int) {
	s.stash[i].Store(0)
	if s.stash.len() == 0 {
		s.version.And(^uint64(flagStashed))
	}
}

// drainStash moves stashed entries to slots once there should be room, which
// returns readers to the fast path.
func (s *Segment) drainStash() {
	if !s.stashed() || s.used > s.layout.safeCount {
		return
	}
	for i := range s.stash {
		if id := s.stash.get(i); id != 0 && s.place(s.layout.entryAt(id.bucket(), id.fp())) {
			s.announceErase()
			s.dropStash(i)
		}
	}
}
