package companion

import "sync"

// Totals has a count for each of the constants below.
type Totals [numTotals]uint64

// The indexes of Totals.
const (
	Hits = iota
	Shortcuts
	FalsePositives
	UnfilteredMisses
	Evictions
	Expirations
	Replacements
	Refusals
	CostAdded
	CostEvicted
	numTotals
)

// A history turns counts that ristretto resets into totals that only grow. A
// monitoring system would take any fall for a restart.
//
// A reset runs the user's callbacks, which may ask for the totals. So the lock
// is not held meanwhile; the history pauses, and keeps giving its last answer.
type history struct {
	mu      sync.Mutex
	pauses  int
	carried Totals // from before the last reset
	latest  Totals
}

func (h *history) totals(sinceReset func() Totals) Totals {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.update(sinceReset)
	return h.latest
}

func (h *history) pause(sinceReset func() Totals) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.update(sinceReset)
	h.carried = h.latest
	h.pauses++
}

func (h *history) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pauses--
}

func (h *history) update(sinceReset func() Totals) {
	if h.pauses > 0 {
		return
	}
	for i, n := range sinceReset() {
		h.latest[i] = max(h.latest[i], h.carried[i]+n)
	}
}
