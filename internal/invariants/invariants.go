// Package invariants switches on structural checks under the build tag of the
// same name.
package invariants

import "math/rand/v2"

// Due reports whether to run a check that visits size items. Small structures
// are checked at every change and larger ones at random, so that the mean cost
// of a change stays constant.
func Due(size uint64) bool {
	const alwaysUpTo = 32
	return rand.Uint64N(size+1) <= alwaysUpTo
}
