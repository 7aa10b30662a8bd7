package store

import (
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
	"github.com/cuckoocache/cuckoocache/cachefilter/internal/doubt"
)

// Doubts limit the values that are stored for a key soon after it changed.
type Doubts struct {
	Loaded doubt.Doubt // values and absences from a loader
	Given  doubt.Doubt // values from Set and Compute
}

// doubtSets are a stripe's doubts. They share its lock with the removal of a changed
// key, so a value is either removed by the change or limited by it.
type doubtSets struct{ loaded, given doubt.Set }

// DoubtAll puts every key in doubt, and removes nothing.
func (s *Store[K, V, F]) DoubtAll(d Doubts) {
	s.visit(func(_ int, st *stripe[K, F]) { s.addDoubts(st, 0, true, d) })
}

// addDoubts records d for one hash or, if all is set, for the whole stripe.
func (s *Store[K, V, F]) addDoubts(st *stripe[K, F], hash uint64, all bool, d Doubts) {
	if s.closed {
		return
	}
	if st.doubts == nil {
		st.doubts = new(doubtSets)
	}
	now := s.config.Clock.Recent()
	add := func(set *doubt.Set, d doubt.Doubt) {
		switch {
		case d.Until == 0:
			return
		case all:
			set.AddAll(d, now)
		default:
			set.Add(hash, d, now, doubt.MaxKeys/len(s.stripes))
		}
		s.expectDeadline(d.Until)
	}
	add(&st.doubts.loaded, d.Loaded)
	add(&st.doubts.given, d.Given)
}

// doubtsOf returns the doubts that limit a value which is read from now on.
func (s *Store[K, V, F]) doubtsOf(st *stripe[K, F], hash uint64) Doubts {
	if st.doubts == nil {
		return Doubts{}
	}
	return st.doubts.find(hash, s.config.Clock)
}

func (d *doubtSets) find(hash uint64, c *clock.Clock) Doubts {
	now := c.Recent()
	return Doubts{d.loaded.Find(hash, now), d.given.Find(hash, now)}
}

// pruneDoubts frees those that are over, and returns when more will be.
func (st *stripe[K, F]) pruneDoubts(now clock.Instant) clock.Instant {
	if st.doubts == nil {
		return clock.Never
	}
	next := min(st.doubts.loaded.Prune(now), st.doubts.given.Prune(now))
	if st.doubts.loaded.Empty() && st.doubts.given.Empty() {
		st.doubts = nil
	}
	return next
}
