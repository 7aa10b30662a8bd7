//go:build purego || !(amd64 || (arm64 && (linux || darwin)))

package clock

// With no counter, every reading is a true one.
const counterWindow = 0

func readCounter() uint64 { return 0 }
