package segment

import "sync/atomic"

// A Table is a filter of one segment that never splits, with buckets of four
// 16-bit slots. It needs no directory.
type Table struct {
	only   Segment // first, so that it keeps its place in the cache lines
	seed   uint64
	layout Layout
}

// NewTable returns a Table in which capacity distinct hashes fit.
func NewTable(capacity int, seed uint64) *Table {
	sh := Shape{FingerprintBits: 16, BucketSize: 4, Roots: 1, MaxKicks: DefaultMaxKicks}
	sh.Buckets = sh.BucketsFor(float64(capacity))
	t := &Table{seed: seed, layout: *NewLayout(sh)}
	t.only.init(&t.layout, 0, newWords(sh.words()))
	return t
}

// Add stores one copy of hash and reports whether there was room.
func (t *Table) Add(hash uint64) bool {
	s := &t.only
	e := s.entryOf(Mix(hash, t.seed))
	s.mu.Lock()
	added := s.addUnmatched(e) || s.add(e, false) == Added
	s.check()
	s.mu.Unlock()
	return added
}

// Delete removes one copy of hash and reports whether there was one.
func (t *Table) Delete(hash uint64) bool { return t.layout.delete(&t.only, Mix(hash, t.seed)) }

// Contains is [Directory.Contains] with no route to follow and only whole tails.
func (t *Table) Contains(hash uint64) bool {
	s, l, k := &t.only, &t.layout, Mix(hash, t.seed)
	first, second := l.bucketsOf(k)
	version, words := s.version.Load(), s.words
	a, b := atomic.LoadUint64(&words[first]), atomic.LoadUint64(&words[second])
	want := l.spread(l.fingerprint(k, uint64(k)))
	if s.undisturbed(version) {
		return l.anyPassed(l.isZero(a^want) & l.isZero(b^want))
	}
	return s.containsSlow(k)
}

// Stats returns the state of t.
func (t *Table) Stats() Stats {
	u := usage{bytes: sizeOf[Table]() - sizeOf[Segment]()}
	t.only.eachLive(u.add)
	return u.stats(&t.layout)
}
