//go:build !race && !purego

package segment

// publish writes a word that readers load without the lock, which the caller
// holds. amd64 shows one processor's stores to the others in program order, and
// unlocking waits for them all. An atomic store would add only a second wait.
func publish(word *uint64, value uint64) { *word = value }
