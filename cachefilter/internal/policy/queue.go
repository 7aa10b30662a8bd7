package policy

const (
	chunkIDs = 60 // a chunk takes 512 bytes

	// maxWeight caps what an entry adds to a queue's weight. The IDs of entries
	// that have left still count, so whole costs could overflow.
	maxWeight = 1 << 40
)

// A queue is a FIFO of IDs, in a list of chunks so that it never moves or keeps
// much more memory than it needs.
type queue struct {
	head, tail *chunk
	spare      *chunk // saves a queue of steady length from allocating
	swept      *chunk // the last that a sweep under way has done
	len        int
	weight     int64 // the costs of its entries; those of dead IDs are estimated
}

type chunk struct {
	next       *chunk
	weight     int64
	start, end int
	ids        [chunkIDs]ID
}

func (c *chunk) held() []ID { return c.ids[c.start:c.end] }

func (q *queue) push(id ID, cost int64) {
	if q.tail == nil || q.tail.end == chunkIDs {
		q.grow()
	}
	c, weight := q.tail, min(cost, maxWeight)
	c.ids[c.end] = id
	c.end++
	c.weight += weight
	q.weight += weight
	q.len++
}

func (q *queue) grow() {
	c := q.spare
	if q.spare = nil; c == nil {
		c = new(chunk)
	}
	if q.tail == nil {
		q.head = c
	} else {
		q.tail.next = c
	}
	q.tail = c
}

// pop removes the oldest ID and returns its node, or nil if the entry has left.
func (q *queue) pop(store Store) *Node {
	c := q.head
	if c.start%(chunkIDs/2) == 0 {
		store.Prefetch(c.ids[c.start:min(c.start+chunkIDs/2, c.end)])
	}
	n, weight := store.Find(c.ids[c.start]), c.weight
	if left := int64(c.end - c.start); n == nil {
		weight /= left
	} else if left > 1 {
		weight = min(n.Cost(), maxWeight, weight)
	}
	c.weight -= weight
	q.weight -= weight
	q.len--
	if c.start++; c.start == c.end {
		q.unlink(nil, c)
	}
	return n
}

// unlink removes an empty chunk. prev is nil for the head.
func (q *queue) unlink(prev, c *chunk) {
	if prev == nil {
		q.head = c.next
	} else {
		prev.next = c.next
	}
	if q.tail == c {
		q.tail = prev
	}
	if q.swept == c {
		q.swept = prev
	}
	c.next, c.weight, c.start, c.end = nil, 0, 0, 0
	q.spare = c
}

// sweep drops the dead IDs of one more chunk, and reports whether it has reached the end.
func (q *queue) sweep(store Store) (done bool) {
	prev, c := q.swept, q.head
	if prev != nil {
		c = prev.next
	}
	if c == nil {
		q.swept = nil
		return true
	}
	ids := c.held()
	store.Prefetch(ids)
	q.len, q.weight = q.len-len(ids), q.weight-c.weight
	c.weight, c.start, c.end = 0, 0, 0
	for _, id := range ids {
		n := store.Find(id)
		if n == nil {
			continue
		}
		to, weight := c, min(n.Cost(), maxWeight)
		if prev != nil && prev.end < chunkIDs {
			to = prev
		}
		to.ids[to.end] = id
		to.end++
		to.weight += weight
		q.weight += weight
		q.len++
	}
	if q.swept = c; c.end == 0 {
		q.unlink(prev, c)
	}
	return false
}
