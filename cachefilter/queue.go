package cachefilter

// A queue is a list of entries, linked through the entries themselves.
type queue[K comparable, V any] struct {
	front, back *entry[K, V]
	len         int
	cost        int64
}

// join makes b follow a. Either may be nil, for an end of the queue.
func (q *queue[K, V]) join(a, b *entry[K, V]) {
	if a == nil {
		q.front = b
	} else {
		a.next = b
	}
	if b == nil {
		q.back = a
	} else {
		b.prev = a
	}
}

func (q *queue[K, V]) push(e *entry[K, V]) {
	q.join(q.back, e)
	q.join(e, nil)
	q.len++
	q.cost += e.cost
}

func (q *queue[K, V]) remove(e *entry[K, V]) {
	q.join(e.prev, e.next)
	e.prev, e.next = nil, nil
	q.len--
	q.cost -= e.cost
}

// replace puts e, which has the same cost, where old was.
func (q *queue[K, V]) replace(old, e *entry[K, V]) {
	q.join(old.prev, e)
	q.join(e, old.next)
	old.prev, old.next = nil, nil
}

// prepend moves all of other's entries to the front of q.
func (q *queue[K, V]) prepend(other *queue[K, V]) {
	if other.len == 0 {
		return
	}
	q.join(other.back, q.front)
	q.front = other.front
	q.len += other.len
	q.cost += other.cost
	*other = queue[K, V]{}
}
