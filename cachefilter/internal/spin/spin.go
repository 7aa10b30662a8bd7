// Package spin takes locks that are held only briefly.
package spin

import "sync"

// Lock locks a mutex that is usually held for well under a microsecond. Its own Lock
// would pause for many times that before it looked again, and soon go to sleep.
func Lock(mu *sync.Mutex) {
	const tries = 512
	for range tries {
		if mu.TryLock() {
			return
		}
	}
	mu.Lock()
}
