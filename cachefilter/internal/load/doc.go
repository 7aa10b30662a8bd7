// Package load runs a cache's loaders. It owns sharing, batching, the limit on
// calls, timeouts and panics. It knows nothing of entries: results go to a [Sink].
//
// Glossary:
//
//   - Flight: the load of one key, which any number of callers share, as in
//     singleflight. The store's claim on the key is how they find it.
//   - Call: one call of a loader, for one flight or several. It has a worker of
//     its own, so that each caller can leave while it goes on.
//   - Request: one caller's flights, those it started and those it joined.
//   - Worker: a goroutine that runs one call after another, until it is idle.
//   - Slot: the right of a call to run. There are MaxLoads of them.
//   - Lane: where the flights of different requests gather into one call.
//   - Nested: a request made with a loader's context. That loader's call is its
//     parent, and lends it its slot, since it is only waiting.
//
// A call goes through these states, and may skip some:
//
//	planned --> queued --> gathering --> running --> decided
//	            no slot    in a lane     the loader  by its result, a timeout or Close
//
// Whoever makes a call decided is the only one to give its flights their
// results. The runner's lock is a leaf: it may be taken under a stripe's, and
// neither the sink nor a loader runs under it.
package load
