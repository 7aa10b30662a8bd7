package store

import "github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"

// expectDeadline makes sure that Expire will be asked for by the time due. An
// entry is in its table first: so either Expire finds it, or this sees the
// soonest time that Expire has reset.
func (s *Store[K, V, F]) expectDeadline(due clock.Instant) {
	for soonest := s.soonest.Load(); int64(due) < soonest; soonest = s.soonest.Load() {
		if s.soonest.CompareAndSwap(soonest, int64(due)) {
			s.config.OnDeadline(due)
		}
	}
}

// Expire reclaims the values and absences whose time has passed, and reports
// whether it removed a value. It returns the next time at which it may have work.
func (s *Store[K, V, F]) Expire() (removed bool, next clock.Instant) {
	s.expiring.Lock()
	defer s.expiring.Unlock()
	now := s.config.Clock.Now()
	if now >= clock.Instant(s.soonest.Load()) {
		s.soonest.Store(int64(clock.Never))
		for i := range s.stripes {
			for more := true; more; {
				s.with(i, func(st *stripe[K, F]) {
					values, soonest := s.expireBlock(i, st, now)
					removed, more = removed || values > 0, soonest <= now
					if !more {
						s.expectDeadline(soonest)
					}
				})
			}
		}
	}
	return removed, clock.Instant(s.soonest.Load())
}

// expireBlock does a bounded part of a stripe's work. It returns how many
// values it removed, and when the stripe has more.
func (s *Store[K, V, F]) expireBlock(i int, st *stripe[K, F], now clock.Instant) (int, clock.Instant) {
	t := s.tables.Load()
	values, absences := &t.values[i], &t.absences[i]
	due := values.Load().sweep(now, s.config.Lifetimes)
	for _, e := range due {
		s.queue(s.dropUnchecked(st, e.ID.Hash(), e.Key, Expired).Exit)
		s.orphan(st, e.Key, Expired)
	}
	s.check(uint64(i) << stripeShift)
	for _, a := range absences.Load().sweep(now, Lifetimes{}) {
		s.forgetAbsence(a.ID.Hash(), a.Key)
	}
	return len(due), min(values.Load().soonest(), absences.Load().soonest(), st.pruneDoubts(now))
}
