package policy

const (
	chunkSlots    = 40 // a chunk takes 512 bytes
	prefetchSlots = chunkSlots / 2
)

// A queue is a FIFO of IDs and their usage, in a list of chunks so that it never
// moves, nor keeps much more memory than it needs.
type queue struct {
	head, tail *chunk
	spare      *chunk // saves a queue of steady length from allocating
	swept      *chunk // the last that a sweep under way has done
	len        int

	// cost is estimated for dead IDs, whose costs together could overflow an integer.
	cost float64
}

type chunk struct {
	next       *chunk
	cost       float64
	start, end int
	ids        [chunkSlots]ID
	usages     [chunkSlots]usage
}

// held returns the IDs of a chunk, which may be nil.
func (c *chunk) held() []ID {
	if c == nil {
		return nil
	}
	return c.ids[c.start:c.end]
}

func (q *queue) push(e entry) {
	if q.tail == nil || q.tail.end == chunkSlots {
		q.grow()
	}
	q.add(q.tail, e)
}

func (q *queue) add(c *chunk, e entry) {
	c.ids[c.end], c.usages[c.end] = e.id, e.usage
	c.end++
	c.cost += float64(e.cost)
	q.cost += float64(e.cost)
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

// upcoming returns the next IDs when it is time to prefetch them, and otherwise none.
func (q *queue) upcoming() []ID {
	if c := q.head; c.start == 0 || c.start == prefetchSlots {
		return c.ids[c.start:min(c.start+prefetchSlots, c.end)]
	}
	return nil
}

// pop removes the oldest ID. Its node is nil if the entry has left.
func (q *queue) pop(store Store) (*Node, usage) {
	c := q.head
	n, u, cost := store.Find(c.ids[c.start]), c.usages[c.start], c.cost
	if left := c.end - c.start; n == nil {
		cost /= float64(left)
	} else if left > 1 {
		cost = float64(n.Cost())
	}
	c.cost -= cost
	q.cost -= cost
	q.len--
	if c.start++; c.start == c.end {
		q.unlink(nil, c)
	}
	return n, u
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
	if q.len == 0 {
		q.cost = 0 // whatever was lost to rounding
	}
	c.next, c.cost, c.start, c.end = nil, 0, 0, 0
	q.spare = c
}

// sweep drops the dead IDs of one more chunk, keeping the order of the rest. It
// returns false at the end of the queue, and then starts again.
func (q *queue) sweep(store Store) bool {
	prev, c := q.swept, q.head
	if prev != nil {
		c = prev.next
	}
	if q.swept = c; c == nil {
		return false
	}
	ids, usages := c.held(), c.usages[c.start:]
	store.Prefetch(ids)
	q.len, q.cost = q.len-len(ids), q.cost-c.cost
	c.cost, c.start, c.end = 0, 0, 0
	for i, id := range ids {
		switch n := store.Find(id); {
		case n == nil:
		case prev != nil && prev.end < chunkSlots:
			q.add(prev, entry{id, n.Cost(), usages[i]})
		default:
			q.add(c, entry{id, n.Cost(), usages[i]})
		}
	}
	if c.end == 0 {
		q.unlink(prev, c)
	}
	return true
}
