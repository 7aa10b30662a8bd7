package cachefilter

import (
	"container/heap"
	"slices"
)

// deadlines is a heap of the entries that expire, soonest first. Cache.mu
// guards it. Readers check the clock themselves; this only frees the memory.
type deadlines[K comparable, V any] []*entry[K, V]

func (d *deadlines[K, V]) add(e *entry[K, V])    { heap.Push(d, e) }
func (d *deadlines[K, V]) remove(e *entry[K, V]) { heap.Remove(d, e.timer.heapIndex) }

func (d *deadlines[K, V]) soonest() instant {
	if len(*d) == 0 {
		return never
	}
	return (*d)[0].timer.expires
}

func (d *deadlines[K, V]) Len() int { return len(*d) }

func (d *deadlines[K, V]) Less(i, j int) bool { return (*d)[i].timer.expires < (*d)[j].timer.expires }

func (d *deadlines[K, V]) Swap(i, j int) {
	h := *d
	h[i], h[j] = h[j], h[i]
	h[i].timer.heapIndex, h[j].timer.heapIndex = i, j
}

func (d *deadlines[K, V]) Push(x any) {
	e := x.(*entry[K, V])
	e.timer.heapIndex = len(*d)
	*d = append(*d, e)
}

func (d *deadlines[K, V]) Pop() any {
	last := len(*d) - 1
	(*d)[last] = nil
	if *d = (*d)[:last]; last < cap(*d)/8 && cap(*d) > roundSize {
		*d = slices.Clone(*d)
	}
	return nil
}

// expire reclaims the values and absences whose time has passed, a batch for
// each hold of the lock.
func (c *Cache[K, V]) expire() {
	for now, more := c.now(), true; more; {
		var gone exits[K, V]
		c.mu.Lock()
		for n := 0; n < roundSize && c.deadlines.soonest() <= now; n++ {
			e := c.deadlines[0]
			c.drop(e.hash, e.key, Expired, &gone)
		}
		for n := 0; n < roundSize && c.negatives.soonest() <= now; n++ {
			c.negatives.dropOldest()
		}
		next := min(c.deadlines.soonest(), c.negatives.soonest())
		more = next <= now
		c.wakeForExpiry(next)
		c.mu.Unlock()
		c.notify(&gone)
	}
}
