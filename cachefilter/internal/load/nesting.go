package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/clock"
)

// nesting is the part of a call that is for loaders which ask the cache for other
// keys. Everything in this file needs the runner's lock.
type nesting[K comparable, V any] struct {
	waitsFor map[*Flight[K, V]]int // the edges of the wait-for graph, and their counts

	// The calls that share one slot form a chain, and only the last is not waiting.
	lender, borrower *call[K, V]
	wantSlot         []*call[K, V] // queued calls that it waits for, oldest first
}

// waitFor records that c's loader waits for f, unless that wait would never end.
func (c *call[K, V]) waitFor(f *Flight[K, V]) (Joining, error) {
	path := f.call.pathTo(c, make(map[*call[K, V]]bool))
	if path == nil {
		if c.waitsFor == nil {
			c.waitsFor = make(map[*Flight[K, V]]int)
		}
		c.waitsFor[f]++
		return Joined, nil
	}
	// A batch does not say which of its keys needs which. If the cycle is real, it
	// shows again once its keys are loaded one by one.
	if slices.ContainsFunc(path, func(step *call[K, V]) bool { return step.size > 1 }) {
		return Entangled, nil
	}
	var cycle cycleError[K]
	for _, step := range slices.Backward(path) {
		cycle = append(cycle, step.flights[0].Key)
	}
	return Refused, &cycle
}

func (c *call[K, V]) stopWaitingFor(f *Flight[K, V]) {
	if c.waitsFor[f]--; c.waitsFor[f] == 0 {
		delete(c.waitsFor, f)
	}
	if len(c.waitsFor) == 0 {
		c.waitsFor, c.wantSlot = nil, nil
	}
}

// pathTo returns the calls by which c waits for target, from target back to c, or nil.
func (c *call[K, V]) pathTo(target *call[K, V], seen map[*call[K, V]]bool) []*call[K, V] {
	switch {
	case c == nil || c.state != running || seen[c]:
		return nil
	case c == target:
		return []*call[K, V]{c}
	}
	seen[c] = true
	for f := range c.waitsFor {
		if path := f.call.pathTo(target, seen); path != nil {
			return append(path, c)
		}
	}
	return nil
}

// A cycleError has the keys whose loaders wait for each other, in order.
type cycleError[K comparable] []K

func (e *cycleError[K]) Error() string {
	var text strings.Builder
	for _, key := range *e {
		fmt.Fprint(&text, key, " -> ")
	}
	return fmt.Sprint("cachefilter: loaders wait for each other in a cycle: ", text.String(), (*e)[0])
}

// offerSlot lets the queued calls that a loader is about to wait for use its slot.
func (r *Runner[K, V]) offerSlot(parent *call[K, V], awaited []Result[K, V], now clock.Instant) {
	for _, res := range awaited {
		if c := res.flight.call; c != nil && c.state == queued {
			parent.wantSlot = append(parent.wantSlot, c)
		}
	}
	r.lendSlot(parent, now)
}

// lendSlot starts the next call that wants c's slot, unless another has it.
func (r *Runner[K, V]) lendSlot(c *call[K, V], now clock.Instant) {
	for ; c.state == running && !r.closed && c.borrower == nil && len(c.wantSlot) > 0; c.wantSlot = c.wantSlot[1:] {
		if next := c.wantSlot[0]; next.state == queued {
			c.borrower, next.lender = next, c
			r.start(next, now)
		}
	}
}

// returnBorrowedSlot takes c out of its slot's chain, and reports whether another
// call still has the slot.
func (r *Runner[K, V]) returnBorrowedSlot(c *call[K, V]) bool {
	lender, borrower := c.lender, c.borrower
	c.lender, c.borrower = nil, nil
	if borrower != nil {
		borrower.lender = lender
	}
	if lender != nil {
		lender.borrower = borrower
		r.lendSlot(lender, r.config.Clock.Now())
	}
	return lender != nil || borrower != nil
}
