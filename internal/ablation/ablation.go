// Package ablation lets the benchmarks measure a cache without its filter.
package ablation

// SkipFilter makes the caches that are created while it is set leave their
// filters unread.
var SkipFilter bool
