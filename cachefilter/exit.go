package cachefilter

import "sync"

// A Cause says why a value left the cache.
type Cause uint8

// The causes.
const (
	Evicted  Cause = iota // to stay within MaxCost
	Expired               // its TTL passed
	Replaced              // by Set or a refresh
	Deleted               // by Del or Write, a change in the Source, or a refresh that found nothing
	Cleared               // by Clear or Close, or a break in the Source's feed
	causes
)

func (c Cause) String() string {
	if c >= causes {
		return "unknown"
	}
	return [causes]string{"evicted", "expired", "replaced", "deleted", "cleared"}[c]
}

// exits gathers the values that one call removes under the lock, so that it can
// give them to OnEvict afterwards.
type exits[K comparable, V any] struct {
	list    []exit[K, V]
	cleared *entry[K, V]    // the front of a whole queue
	owed    *sync.WaitGroup // holds up Wait until they are delivered
}

type exit[K comparable, V any] struct {
	entry *entry[K, V]
	why   Cause
}

// retire is the last step for an entry that has left the index and the policy.
// The caller holds mu.
func (c *Cache[K, V]) retire(e *entry[K, V], why Cause, gone *exits[K, V]) {
	if e.expiring() {
		c.deadlines.remove(e)
		if why != Expired && c.now() >= e.timer.expires {
			why = Expired
		}
	}
	c.counts.exits[why]++
	if c.owe(gone) {
		gone.list = append(gone.list, exit[K, V]{e, why})
	}
}

// retireAll is retire for a queue that nothing else refers to any more.
func (c *Cache[K, V]) retireAll(q *queue[K, V], gone *exits[K, V]) {
	c.counts.exits[Cleared] += uint64(q.len)
	if q.len > 0 && c.owe(gone) {
		gone.cleared = q.front
	}
}

// owe reports whether there is an OnEvict, and if so makes Wait wait for gone.
func (c *Cache[K, V]) owe(gone *exits[K, V]) bool {
	if c.config.OnEvict != nil && gone.owed == nil {
		gone.owed = c.callbacks
		gone.owed.Add(1)
	}
	return gone.owed != nil
}

// notify calls OnEvict for the values in gone. The caller holds no lock.
func (c *Cache[K, V]) notify(gone *exits[K, V]) {
	if gone.owed == nil {
		return
	}
	defer gone.owed.Done()
	for _, x := range gone.list {
		c.config.OnEvict(x.entry.key, x.entry.value, x.why)
	}
	for e := gone.cleared; e != nil; e = e.next {
		c.config.OnEvict(e.key, e.value, Cleared)
	}
}

// awaitCallbacks waits for OnEvict to finish with every value that has left so
// far. Later ones join a new group, so they cannot hold it up. That group waits
// for this one, for the sake of the next caller.
func (c *Cache[K, V]) awaitCallbacks() {
	if c.config.OnEvict == nil {
		return
	}
	later := new(sync.WaitGroup)
	later.Add(1)
	defer later.Done()

	c.mu.Lock()
	earlier := c.callbacks
	c.callbacks = later
	c.mu.Unlock()
	earlier.Wait()
}
