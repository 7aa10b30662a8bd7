package segment

import (
	"slices"
	"testing"

	"github.com/cuckoocache/cuckoocache/internal/testseed"
)

// placesOf returns where a reader could find hash.
func placesOf(d *Directory, hash uint64) (places []match) {
	s, k := d.locate(hash)
	s.matchesOf(s.entryOf(k), func(m match) { places = append(places, m) })
	return places
}

// The stress tests need two free cores to catch a missing version change. This
// checks the rule itself: each entry that a present key loses is announced.
func TestEveryMoveChangesTheVersion(t *testing.T) {
	rng := testseed.Rand(t)
	for _, width := range []uint8{8, 16} {
		l := NewLayout(Shape{FingerprintBits: width, BucketSize: 4, Buckets: 6, Roots: 1, MaxKicks: 4})
		d := NewDirectory(l, rng.Uint64())
		s, moves := d.slots[0].Load(), 0
		var present []uint64
		for range 20_000 {
			write := func() {
				if hash := rng.Uint64(); d.Add(hash, false) == Added {
					present = append(present, hash)
				}
			}
			unmoved := uint64(0) // announcements that are due even if nothing moves
			if i := rng.IntN(len(present) + 1); i < len(present) && rng.IntN(2) == 0 {
				hash := present[i]
				present, write = slices.Delete(present, i, i+1), func() { d.Delete(hash) }
				if s.stashed() && len(placesOf(d, hash)) == 1 && s.copies.len() == 0 {
					unmoved = 1
				}
			}
			before := map[uint64][]match{}
			for _, hash := range present {
				before[hash] = placesOf(d, hash)
			}
			version := s.version.Load() / versionStep
			write()

			lost := map[match]bool{}
			for hash, places := range before {
				after := placesOf(d, hash)
				for _, place := range places {
					if !slices.Contains(after, place) {
						lost[place] = true
					}
				}
			}
			moves += len(lost)
			if announced := s.version.Load()/versionStep - version; announced < uint64(len(lost))+unmoved {
				t.Fatalf("%d bits: %d entries were erased and %d announced", width, len(lost), announced)
			}
		}
		if moves < 1000 {
			t.Errorf("%d bits: only %d moves were checked", width, moves)
		}
	}
}
