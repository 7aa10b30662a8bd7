package cachefilter

import (
	"fmt"

	"github.com/cuckoocache/cuckoocache/internal/invariants"
)

// check panics if the cache is inconsistent. The caller holds mu. It compiles
// to nothing without the invariants build tag.
func (c *Cache[K, V]) check() {
	if invariants.Enabled && invariants.Due(uint64(c.contents.Load().len)) {
		must(c.verify())
	}
}

// verify checks that the index, the filter, the policy and the deadlines agree.
func (c *Cache[K, V]) verify() error {
	t := c.contents.Load()
	filter, queued, expiring := t.filter.Load(), 0, 0
	for _, q := range []*queue[K, V]{&c.policy.window, &c.policy.main} {
		n, cost := 0, int64(0)
		for e := q.front; e != nil; e = e.next {
			switch {
			case t.index.find(e.hash, e.key) != e:
				return fmt.Errorf("key %v is queued but not indexed", e.key)
			case !filter.ContainsHash(e.hash):
				return fmt.Errorf("the filter denies key %v", e.key)
			case c.policy.queueOf(e) != q:
				return fmt.Errorf("key %v is in the wrong queue", e.key)
			case e.expiring() && c.deadlines[e.timer.heapIndex] != e:
				return fmt.Errorf("key %v has lost its deadline", e.key)
			case e.expiring():
				expiring++
			}
			n, cost = n+1, cost+e.cost
		}
		if n != q.len || cost != q.cost {
			return fmt.Errorf("a queue of %d entries and cost %d records %d and %d", n, cost, q.len, q.cost)
		}
		queued += n
	}
	if queued != t.len || filter.Len() != t.len || expiring != len(c.deadlines) {
		return fmt.Errorf("%d indexed, %d queued and %d in the filter; %d expiring and %d deadlines",
			t.len, queued, filter.Len(), expiring, len(c.deadlines))
	}
	return nil
}
