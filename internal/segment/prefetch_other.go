//go:build !amd64 || purego

package segment

import "sync/atomic"

// prefetch loads the words in a loop so short that their cache misses overlap.
func prefetch(words []*uint64) {
	for _, word := range words {
		atomic.LoadUint64(word)
	}
}
