// Package load runs a cache's loaders. It owns sharing, batching, the limit on
// calls, timeouts and panics. It knows nothing of entries: a result goes to a [Sink].
//
// Glossary:
//
//   - Flight: the load of one key, which any number of callers share, as in
//     singleflight. They find it through the store's claim on the key.
//   - Request: one caller's wait for its flights, those it made and those it joined.
//   - Call: one call of a loader, for one flight or several. It runs on a worker
//     goroutine, so that each caller can leave while it goes on.
//   - Slot: the right of a call to run. There are MaxLoads of them.
//   - Lane: where the flights of different requests gather into one call.
//   - Nested: a request made with a loader's context. That loader's call is its
//     parent, and lends its slot to the calls that it waits for.
//
// A call goes through these states, and may skip the first two:
//
//	queued  -->  gathering  -->  running  -->  decided
//	no slot      in a lane       the loader    by its reply, a timeout or Close
//
// Whoever decides a call is the only one to give its flights their results.
//
// Memory follows the slots and the callers who wait now. A flight only counts its
// callers, so one who leaves holds nothing. A flight that nobody needs any more
// leaves the queue at once.
//
// The runner's lock is a leaf: it may be taken under a stripe's, and neither a sink
// nor a loader runs under it.
package load
