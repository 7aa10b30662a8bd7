//go:build !purego

package clock

// counterWindow is MaxAge at 1 GHz. An invariant counter runs at the processor's
// nominal speed, which is at least that.
var counterWindow = func() uint64 {
	const (
		highestLeaf = 0x80000000
		powerLeaf   = 0x80000007
		invariant   = 1 << 8 // one rate, in every power state
	)
	if highest, _ := cpuid(highestLeaf); highest < powerLeaf {
		return 0
	}
	if _, features := cpuid(powerLeaf); features&invariant == 0 {
		return 0
	}
	return uint64(MaxAge)
}()

// readCounter returns the time stamp counter. It does not wait for earlier
// loads, as the system's clock does.
func readCounter() uint64

func cpuid(leaf uint32) (eax, edx uint32)
