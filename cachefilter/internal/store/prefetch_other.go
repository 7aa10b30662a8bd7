//go:build !amd64 || purego

package store

import (
	"sync"
	"sync/atomic"
)

func prefetchForWrite(*sync.Mutex, *atomic.Uint64) {}
