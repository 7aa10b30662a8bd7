package cachefilter

import (
	"cmp"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cuckoocache/cuckoocache/cachefilter/internal/store"
)

// A Cause says why a value left the cache.
type Cause uint8

// The causes.
const (
	Evicted  Cause = Cause(store.Evicted)  // to stay within MaxCost
	Expired  Cause = Cause(store.Expired)  // its TTL or IdleTTL passed
	Replaced Cause = Cause(store.Replaced) // by Set, Compute or a load
	Deleted  Cause = Cause(store.Deleted)  // by the user, a change in the Source, or a load that found nothing
	Cleared  Cause = Cause(store.Cleared)  // by Clear or Close, or the start of the Source's feed
)

func (c Cause) String() string {
	if c >= Cause(store.Causes) {
		return "unknown"
	}
	return [store.Causes]string{"evicted", "expired", "replaced", "deleted", "cleared"}[c]
}

const (
	// maxBacklog is how many values may wait for OnEvict before writers help.
	maxBacklog = 1024

	// maxHelpers bounds the calls of help under way. An OnEvict that writes helps
	// too, and would otherwise recurse as deep as the backlog is long.
	maxHelpers = 1 << 14

	// maxReadDelay bounds how long a load's callers wait for its helper, for each value.
	// Beyond maxLateHelpers the load then keeps its slot, or helpers would pile up.
	maxReadDelay   = 100 * time.Millisecond
	maxLateHelpers = 256
)

// A notifier calls OnEvict. The user's own write delivers the value that it
// replaced or deleted. Other values join a backlog, which one goroutine drains,
// so that a slow OnEvict holds up no lock, load or feed.
//
// Each value that is stored leaves once. So while every write to a cache with a
// long backlog delivers as many values and as much cost as it adds, the cache and
// the backlog together cannot grow. Writers help and do not wait, since OnEvict may itself be the writer.
type notifier[K comparable, V any] struct {
	onEvict func(store.Exit[K, V])
	logger  *slog.Logger  // may be nil
	maxCost *atomic.Int64 // the cache's
	long    atomic.Bool   // the backlog is over maxBacklog or maxCost; written under mu

	_        [cacheLine]byte
	helpers  atomic.Int32
	mu       sync.Mutex
	backlog  []store.Exit[K, V]
	cost     uint64 // of the backlog, beyond the 1 for each value that maxBacklog bounds
	draining bool
}

// deliver calls OnEvict now. The caller holds no lock.
func (n *notifier[K, V]) deliver(x store.Exit[K, V]) {
	defer x.Done()
	defer func() {
		if value := recover(); value != nil {
			cmp.Or(n.logger, slog.Default()).Error("cachefilter: OnEvict panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	n.onEvict(x)
}

// queue leaves a value to be delivered soon. Its lock is a leaf.
func (n *notifier[K, V]) queue(x store.Exit[K, V]) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.backlog = append(n.backlog, x)
	n.measure(x.Entry.Cost() - 1)
	if !n.draining {
		n.draining = true
		go n.drain()
	}
}

// next takes the oldest value of the backlog, if there is one.
func (n *notifier[K, V]) next(drainer bool) (x store.Exit[K, V], ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.backlog) == 0 {
		n.backlog, n.draining = nil, n.draining && !drainer
		return x, false
	}
	x, n.backlog[0] = n.backlog[0], x
	n.backlog = n.backlog[1:]
	n.measure(1 - x.Entry.Cost())
	return x, true
}

// measure takes note of a change to the backlog. It needs mu.
func (n *notifier[K, V]) measure(addedCost int64) {
	n.cost += uint64(addedCost)
	if long := len(n.backlog) > maxBacklog || n.cost > uint64(n.maxCost.Load()); long != n.long.Load() {
		n.long.Store(long)
	}
}

func (n *notifier[K, V]) drain() {
	more := true
	defer func() {
		if more { // OnEvict called runtime.Goexit
			go n.drain()
		}
	}()
	for more {
		var x store.Exit[K, V]
		if x, more = n.next(true); more {
			n.deliver(x)
		}
	}
}

// behind reports whether writers must help. It is false on nil.
func (n *notifier[K, V]) behind() bool { return n != nil && n.long.Load() }

// help is called with no lock held, by a writer who has stored so much.
func (n *notifier[K, V]) help(values int, cost int64) {
	if !n.behind() {
		return
	}
	defer n.helpers.Add(-1)
	if n.helpers.Add(1) > maxHelpers {
		return
	}
	for (values > 0 || cost > 0) && n.behind() {
		x, ok := n.next(false)
		if !ok {
			return
		}
		values, cost = values-1, cost-x.Entry.Cost()
		n.deliver(x)
	}
}

// pace is help for a load. The load is slowed but does not run OnEvict itself, since
// its callers are waiting, and one of them may hold a lock that OnEvict takes.
func (n *notifier[K, V]) pace(values int, cost int64) (caughtUp <-chan struct{}) {
	if values == 0 || !n.behind() {
		return nil
	}
	helped := make(chan struct{})
	if n.helpers.Load() > maxLateHelpers {
		caughtUp = helped
	}
	go func() {
		defer close(helped)
		n.help(values, cost)
	}()
	select {
	case <-helped:
	case <-time.After(maxReadDelay * time.Duration(values)):
	}
	return caughtUp
}
