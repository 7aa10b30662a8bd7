//go:build !purego && (linux || darwin)

package clock

import "time"

var counterWindow = counterFrequency() / uint64(time.Second/MaxAge)

// readCounter returns the virtual count of the generic timer, whose rate is fixed.
func readCounter() uint64

// counterFrequency returns its ticks in a second.
func counterFrequency() uint64
