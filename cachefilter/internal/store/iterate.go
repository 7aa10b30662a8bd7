package store

// All yields the entries, and holds no lock. An entry that is stored throughout
// is yielded once, or else the one that replaced it. Others may be gone.
func (s *Store[K, V, F]) All(yield func(*Entry[K, V]) bool) {
	for i := range s.stripes {
		for e := range s.tables.Load().values[i].Load().all {
			if !yield(e) {
				return
			}
		}
	}
}

// Keys yields each key that has a value, an absence, a claim or a turn
// throughout, whichever of them it passes through. It holds no lock meanwhile,
// and may yield a key twice.
func (s *Store[K, V, F]) Keys(yield func(K) bool) {
	for i := range s.stripes {
		// Work under way goes first: what it stores meanwhile is found below.
		for _, key := range s.keysInUse(i) {
			if !yield(key) {
				return
			}
		}
		for e := range s.tables.Load().values[i].Load().all {
			if !yield(s.KeyOf(e)) {
				return
			}
		}
		for a := range s.tables.Load().absences[i].Load().all {
			if !yield(a.Key) {
				return
			}
		}
	}
}

func (s *Store[K, V, F]) keysInUse(i int) (keys []K) {
	s.with(i, func(st *stripe[K, F]) {
		for key := range st.claims.all {
			keys = append(keys, key)
		}
		for t := st.turns; t != nil; t = t.next {
			keys = append(keys, s.keys.Copy(t.key))
		}
	})
	return keys
}
