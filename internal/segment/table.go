package segment

import "sync/atomic"

// A Table is a filter of one segment that never splits, with buckets of four
// 16-bit slots. All but its buckets is one allocation.
type Table struct {
	only Segment // first, so that it keeps its place in the cache lines
	Directory
	slot   [1]atomic.Pointer[Segment]
	layout Layout
}

// NewTable returns a Table in which capacity distinct hashes fit.
func NewTable(capacity int, seed uint64) *Table {
	sh := Shape{FingerprintBits: 16, BucketSize: 4, Roots: 1, MaxKicks: DefaultMaxKicks}
	sh.Buckets = sh.BucketsFor(float64(capacity))
	t := &Table{layout: *NewLayout(sh)}
	t.only.init(&t.layout, 0, newWords(sh.words()))
	t.Directory = Directory{Seed: seed, Layout: &t.layout, slots: t.slot[:]}
	t.slot[0].Store(&t.only)
	return t
}

// Contains is [Directory.Contains] with no route to follow and no tail to measure.
func (t *Table) Contains(hash uint64) bool {
	s, l, k := &t.only, &t.layout, Mix(hash, t.Seed)
	first, second := l.bucketsOf(k)
	version, words := s.version.Load(), s.words
	a, b := atomic.LoadUint64(&words[first]), atomic.LoadUint64(&words[second])
	want := l.spread(l.fingerprint(k, uint64(k)))
	if s.undisturbed(version) {
		return l.anyPassed(l.isZero(a^want) & l.isZero(b^want))
	}
	return s.containsSlow(k)
}
