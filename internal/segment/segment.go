package segment

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// The low bits of a version are flags, either of which sends a reader down the
// slow path. The rest is a counter.
const (
	flagStashed = 1 << iota // the stash may hold an entry
	flagRetired             // halves replace this segment; never cleared
	versionStep
	flagMask = versionStep - 1
)

const cacheLine = 64

// A Segment is a cuckoo table that is safe for concurrent use. Once a split
// or a merge has replaced it, it is retired and only leads to what did.
type Segment struct {
	view
	_ [cacheLine - unsafe.Sizeof(view{})]byte // keeps lock traffic away from readers

	mu     sync.Mutex
	ledger // guarded by mu
	_      [cacheLine - 8 - unsafe.Sizeof(ledger{})]byte

	stash stash
}

// view is what every lookup reads.
type view struct {
	version atomic.Uint64
	shares  uint64 // the segment is one of this many equal shares of the key space
	layout  *Layout
	words   []uint64     // written under mu, with atomic stores
	halves  *[2]*Segment // set once, before flagRetired; after a merge, both are the one successor
	depth   uint8        // splits since the root
}

// ledger is what only writers need.
type ledger struct {
	net     int64 // adds minus deletes; only the sum over a filter has meaning
	surplus int64 // total breadth of the entries, less one each
	used    int   // entries in slots and stash
	copies  copies
	twins   int32 // about how many entries repeat another

	rateGuarded bool // see Forest.guardRate
}

// pageSize and smallLimit describe Go's allocator: it rounds a small object up
// to a size class, and a larger one to whole pages.
const (
	pageSize   = 8 << 10
	smallLimit = 32 << 10
)

func newWords(words int) []uint64 {
	if words*8 >= smallLimit {
		return make([]uint64, words)
	}
	return slices.Grow([]uint64(nil), words)[:words] // cap shows the real size
}

func newSegment(l *Layout, depth uint8, words []uint64) *Segment {
	s := new(Segment)
	s.init(l, depth, words)
	return s
}

func (s *Segment) init(l *Layout, depth uint8, words []uint64) {
	s.shares, s.layout, s.words, s.depth = uint64(l.Roots)<<depth, l, words, depth
}

// newRoots returns the empty segments with which a filter starts.
func newRoots(l *Layout) []*Segment {
	// Segments that never split share allocations, so that none is rounded up.
	const perSlab = 64
	roots, n := make([]*Segment, l.Roots), l.words()
	var slab []uint64
	for i := range roots {
		if l.MaxDepth > 0 || len(roots) == 1 {
			roots[i] = newSegment(l, 0, newWords(n))
			continue
		}
		if len(slab) == 0 {
			slab = make([]uint64, n*min(perSlab, len(roots)-i))
		}
		roots[i], slab = newSegment(l, 0, slab[:n:n]), slab[n:]
	}
	return roots
}

// replacements returns the segments that replaced s, or nil while s is live.
func (s *Segment) replacements() *[2]*Segment {
	if s.version.Load()&flagRetired == 0 {
		return nil
	}
	return s.halves
}

// successors returns the one or two segments that replaced s, or nil. The caller
// holds the lock.
func (s *Segment) successors() []*Segment {
	switch {
	case s.halves == nil:
		return nil
	case s.halves[0] == s.halves[1]:
		return s.halves[:1]
	}
	return s.halves[:]
}

// ifLive calls visit with s locked, unless s is retired. Then it returns the
// successors.
func (s *Segment) ifLive(visit func(*Segment)) []*Segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.halves != nil {
		return s.successors()
	}
	visit(s)
	return nil
}

// withLive calls visit with the live segment that holds k, locked.
func (s *Segment) withLive(k Key, visit func(*Segment)) {
	for s.ifLive(visit) != nil {
		s = s.halves[s.half(k)]
	}
}

// eachLive calls visit with s, or in order the segments that replaced it. Each
// is locked meanwhile.
func (s *Segment) eachLive(visit func(*Segment)) {
	for _, next := range s.ifLive(visit) {
		next.eachLive(visit)
	}
}
