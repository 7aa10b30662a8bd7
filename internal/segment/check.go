package segment

import (
	"fmt"

	"github.com/cuckoocache/cuckoocache/internal/invariants"
)

// check panics if a locked segment is inconsistent. It compiles to nothing
// without the invariants build tag.
func (s *Segment) check() {
	if invariants.Enabled {
		s.mustBeConsistent()
	}
}

func (s *Segment) mustBeConsistent() {
	if !invariants.Due(s.layout.Slots()) {
		return
	}
	used, surplus, err := s.survey()
	switch {
	case err != nil:
		panic(fmt.Sprintf("segment: %v", err))
	case used != s.used || surplus != s.surplus:
		panic(fmt.Sprintf("segment: %d entries of surplus %d, recorded as %d and %d", used, surplus, s.used, s.surplus))
	case s.stashed() != (s.stash.len() > 0):
		panic("segment: the stash flag disagrees with the stash")
	}
}
