package cachefilter

import "time"

// The janitor lets work gather before it wakes, since a wake costs more than a
// write.
const (
	evictionDelay = time.Millisecond
	expiryDelay   = 100 * time.Millisecond
)

// The janitor is the goroutine that evicts and expires in the background. It
// sleeps while nothing is due.
type janitor struct {
	timer      *time.Timer
	quit, done chan struct{}

	// Guarded by Cache.mu:
	wakeAt   instant
	evicting bool // wakeAt is within evictionDelay
}

func newJanitor() janitor {
	return janitor{
		timer:  time.NewTimer(time.Duration(never)),
		quit:   make(chan struct{}),
		done:   make(chan struct{}),
		wakeAt: never,
	}
}

func (j *janitor) stop() {
	close(j.quit)
	<-j.done
	j.timer.Stop()
}

func (c *Cache[K, V]) runJanitor() {
	j := &c.janitor
	defer close(j.done)
	for {
		select {
		case <-j.quit:
			return
		case <-j.timer.C:
			c.mu.Lock()
			j.wakeAt, j.evicting = never, false
			c.mu.Unlock()
			c.tidy()
		}
	}
}

// wakeForEviction, like the other wake methods, needs mu.
func (c *Cache[K, V]) wakeForEviction() {
	if !c.janitor.evicting && c.policy.hasWork() {
		c.janitor.evicting = true
		c.wakeBy(c.now().plus(evictionDelay))
	}
}

func (c *Cache[K, V]) wakeForExpiry(expires instant) { c.wakeBy(expires.plus(expiryDelay)) }

func (c *Cache[K, V]) wakeBy(at instant) {
	if j := &c.janitor; at < j.wakeAt {
		j.wakeAt = at
		j.timer.Reset(time.Duration(at - c.now()))
	}
}
