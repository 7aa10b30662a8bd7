//go:build !amd64 || purego

package store

import "unsafe"

func prefetchForWrite(_, _ unsafe.Pointer) {}
