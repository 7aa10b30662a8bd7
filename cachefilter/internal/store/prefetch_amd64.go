//go:build !purego

package store

import "unsafe"

// prefetchForWrite starts to fetch two cache lines. A load would not do: reading
// the clock waits for earlier loads, and a line that is only read must be asked
// for again to be written.
//
//go:noescape
func prefetchForWrite(a, b unsafe.Pointer)
