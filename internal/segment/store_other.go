//go:build !amd64 || race || purego

package segment

import "sync/atomic"

// publish writes a word that readers load without the lock, which the caller holds.
func publish(word *uint64, value uint64) { atomic.StoreUint64(word, value) }
