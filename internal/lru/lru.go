// Package lru is a plain least-recently-used cache of keys with costs. It is the
// baseline that hit ratios are compared with, so it holds no values.
package lru

import "container/list"

// A Cache holds the most recently used keys that fit its budget. It is not safe
// for concurrent use.
type Cache[K comparable] struct {
	room     int64 // the budget less the cost of the keys
	maxCost  int64
	byUse    list.List // of entry[K], most recent first
	elements map[K]*list.Element
}

type entry[K comparable] struct {
	key  K
	cost int64
}

// New returns an empty cache.
func New[K comparable](maxCost int64) *Cache[K] {
	return &Cache[K]{room: maxCost, maxCost: maxCost, elements: map[K]*list.Element{}}
}

// Get reports whether key is cached, and if so makes it the most recent.
func (c *Cache[K]) Get(key K) bool {
	e, ok := c.elements[key]
	if ok {
		c.byUse.MoveToFront(e)
	}
	return ok
}

// Set makes key the most recent, and evicts until it fits. A key that costs more
// than the whole budget is not kept, and evicts nothing.
func (c *Cache[K]) Set(key K, cost int64) {
	c.Del(key)
	if cost > c.maxCost {
		return
	}
	for c.room < cost {
		c.remove(c.byUse.Back())
	}
	c.room -= cost
	c.elements[key] = c.byUse.PushFront(entry[K]{key, cost})
}

// Del removes key, if it is cached.
func (c *Cache[K]) Del(key K) {
	if e, ok := c.elements[key]; ok {
		c.remove(e)
	}
}

func (c *Cache[K]) remove(e *list.Element) {
	gone := c.byUse.Remove(e).(entry[K])
	c.room += gone.cost
	delete(c.elements, gone.key)
}
