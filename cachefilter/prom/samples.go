package prom

import (
	"github.com/cuckoocache/cuckoocache/cachefilter"
	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

func samples(s cachefilter.Stats) []sample {
	left := func(why cachefilter.Cause, n uint64) sample {
		return counter("evictions", n, "Values that left the cache, by cause.").with("cause", why.String())
	}
	return append([]sample{
		counter("hits", s.Hits, "Lookups that found a value."),
		counter("misses", s.Misses, "Lookups that found no value."),
		counter("shortcuts", s.Shortcuts, "Misses that the filter answered alone."),
		counter("filter_false_positives", s.FalsePositives, "Misses that the filter let through."),
		counter("negative_hits", s.NegativeHits, "Misses answered by a remembered absence."),
		left(cachefilter.Evicted, s.Evictions),
		left(cachefilter.Expired, s.Expirations),
		left(cachefilter.Replaced, s.Replacements),
		left(cachefilter.Deleted, s.Deletions),
		left(cachefilter.Cleared, s.Clearances),
		counter("cost_added", s.CostAdded, "Total cost of the values stored."),
		counter("cost_evicted", s.CostEvicted, "Total cost of the values evicted to stay within the budget."),
		counter("refusals", s.Refusals, "Values that were not stored."),
		counter("loads", s.Loads, "Calls of a loader."),
		counter("load_failures", s.LoadFailures, "Calls of a loader that failed."),
		counter("load_seconds", s.LoadTime.Seconds(), "Time spent in loaders."),
		counter("refreshes", s.Refreshes, "Keys reloaded in the background."),
		counter("stale_answers", s.StaleAnswers, "Old values served because a load failed."),
		gauge("queued_loads", s.QueuedLoads, "Calls of a loader that wait for their turn."),
		gauge("entries", s.Entries, "Values in the cache."),
		gauge("negative_entries", s.Negatives, "Remembered absences."),
		gauge("cost", s.Cost, "Total cost of the values."),
		gauge("max_cost", s.MaxCost, "Budget for the total cost."),
		gauge("filter_bytes", s.Filter.Bytes, "Memory of the filter of cached keys."),
		gauge("filter_load_ratio", s.Filter.LoadFactor, "Share of that filter's slots in use."),
		gauge("filter_expected_false_positive_ratio", s.Filter.FalsePositiveRate, "Expected false-positive rate of that filter."),
	}, guardSamples(s.Guard)...)
}

func guardSamples(s guard.Stats) []sample {
	if s.State == guard.Off {
		return nil
	}
	all := []sample{
		gauge("guard_lag_seconds", s.Lag.Seconds(), "Time since the guard was last known to be current."),
		gauge("guard_keys", s.Keys, "Keys in the guard's filter."),
		gauge("guard_bytes", s.Bytes, "Memory of the guard's filter."),
		counter("guard_queries_saved", s.Saved, "Loads that the guard made needless."),
		counter("guard_rebuilds", s.Rebuilds, "Whole scans after the first."),
		counter("guard_audits", s.Audited, "Denials checked against the store."),
		counter("guard_wrong_answers", s.Wrong, "Denials proven wrong."),
		gauge("guard_reason_info", 1, "Why the guard is not trusted, or none. The log has the details.").with("reason", s.Code),
	}
	for _, state := range []guard.State{guard.Building, guard.Trusted, guard.Lagging, guard.Failed} {
		current := 0
		if s.State == state {
			current = 1
		}
		all = append(all, gauge("guard_state", current, "1 for the state that the guard is in.").with("state", state.String()))
	}
	return all
}
