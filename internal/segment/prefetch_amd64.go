//go:build !purego

package segment

// prefetch asks for the words' cache lines and does not wait for them, which a
// load in Go would. It reads no value, so it cannot change an answer.
//
//go:noescape
func prefetch(words []*uint64)
