package load

import (
	"fmt"
	"slices"
)

// nesting is what a call needs once loaders ask the cache for other keys. The
// runner's lock guards it.
type nesting[K comparable, V any] struct {
	// The calls that share one slot form a chain, and only the last is not waiting.
	lender, borrower *call[K, V]
	wantSlot         []*call[K, V] // its children that were queued, oldest first

	waitsFor map[*call[K, V]]int // the edges of the wait-for graph, and their counts
}

func (c *call[K, V]) nested() *nesting[K, V] {
	if c.nesting == nil {
		c.nesting = new(nesting[K, V])
	}
	return c.nesting
}

// parentOf returns the call of a loader's context, unless the loader has returned.
func (r *Runner[K, V]) parentOf(ctx *loadContext[K, V]) *call[K, V] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.call != nil {
		ctx.call.nested() // from now on it cannot be recycled
	}
	return ctx.call
}

// borrowSlot takes the parent's slot. If another child has it, c is next in line.
func (c *call[K, V]) borrowSlot() bool {
	if c.parent == nil || c.parent.state == decided {
		return false
	}
	parent := c.parent.nested()
	if parent.borrower != nil {
		parent.wantSlot = append(parent.wantSlot, c)
		return false
	}
	parent.borrower, c.nested().lender = c, c.parent
	return true
}

// returnSlot takes n's call out of its slot's chain. It returns the sibling that now
// has the slot, if any, and whether nobody has it. n may be nil.
func (n *nesting[K, V]) returnSlot() (next *call[K, V], free bool) {
	if n == nil {
		return nil, true
	}
	lender, borrower := n.lender, n.borrower
	n.lender, n.borrower, n.wantSlot = nil, nil, nil
	if borrower != nil {
		borrower.nesting.lender = lender
	}
	if lender == nil {
		return nil, borrower == nil
	}
	l := lender.nesting
	for l.borrower = borrower; l.borrower == nil && len(l.wantSlot) > 0; l.wantSlot = l.wantSlot[1:] {
		if sibling := l.wantSlot[0]; sibling.state == queued {
			next, l.borrower, sibling.nested().lender = sibling, sibling, lender
		}
	}
	return next, false
}

// waitFor records that a nested request waits for key in call c. It returns false
// if the wait might never end, with an error if a load of its own would not either.
func (q *Request[K, V]) waitFor(c *call[K, V], key K) (bool, error) {
	if c == nil || c.starter != q && !c.secureSlot() {
		return false, nil // it may need the slot that q's parent holds
	}
	path := c.pathTo(q.parent, make(map[*call[K, V]]bool))
	if path == nil {
		q.addEdge(c)
		return true, nil
	}
	// The keys of a batch may only happen to be together. If the cycle is real, it
	// shows again among the nested calls.
	if slices.ContainsFunc(path, func(step *call[K, V]) bool { return step.parent == nil && len(step.flights) > 1 }) {
		return false, nil
	}
	cycle := cycleError[K]{key}
	for _, step := range slices.Backward(path[:len(path)-1]) {
		cycle = append(cycle, step.flights[0].Key)
	}
	return false, &cycle
}

// secureSlot reports whether c has, or has had, a slot. If it is yet to be submitted,
// it borrows now if it can, since by then a sibling may have done so.
func (c *call[K, V]) secureSlot() bool {
	if c.state == planned && !c.borrowedEarly && c.parent != nil && c.parent.nested().borrower == nil {
		c.borrowedEarly = c.borrowSlot()
	}
	return c.state > queued || c.borrowedEarly
}

// A cycleError has the keys whose loaders wait for each other, in order.
type cycleError[K comparable] []K

func (e *cycleError[K]) Error() string {
	text := "cachefilter: loaders wait for each other in a cycle: "
	for _, key := range *e {
		text += fmt.Sprint(key) + " -> "
	}
	return text + fmt.Sprint((*e)[0])
}

// pathTo returns the calls by which c waits for target, from target back to c, or nil.
func (c *call[K, V]) pathTo(target *call[K, V], seen map[*call[K, V]]bool) []*call[K, V] {
	switch {
	case c.state == decided || seen[c]:
		return nil
	case c == target:
		return []*call[K, V]{c}
	case c.nesting == nil:
		return nil
	}
	seen[c] = true
	for next := range c.nesting.waitsFor {
		if path := next.pathTo(target, seen); path != nil {
			return append(path, c)
		}
	}
	return nil
}

func (q *Request[K, V]) addEdge(to *call[K, V]) {
	parent := q.parent.nested()
	if parent.waitsFor == nil {
		parent.waitsFor = make(map[*call[K, V]]int)
	}
	parent.waitsFor[to]++
	q.waitedFor = append(q.waitedFor, to)
}

// stopWaiting removes the request's edges. It takes the runner's lock.
func (q *Request[K, V]) stopWaiting() {
	q.runner.mu.Lock()
	defer q.runner.mu.Unlock()
	for _, c := range q.waitedFor {
		edges := q.parent.nesting.waitsFor
		if edges[c]--; edges[c] == 0 {
			delete(edges, c)
		}
	}
}
