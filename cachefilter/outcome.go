package cachefilter

// An Outcome says how [Cache.Lookup] was answered. It is zero for a call that failed
// before it could start or join a load, as after Close.
type Outcome uint8

// The outcomes.
const (
	Hit      Outcome = iota + 1 // from the cache
	Loaded                      // by a load that this call started, whatever its result
	Shared                      // by another call's load
	RuledOut                    // "not found" with no load: by the guard, or a remembered absence
	Stale                       // by an old value, under StaleIfError
)

func (o Outcome) String() string {
	if o > Stale {
		return "unknown"
	}
	return [...]string{"none", "hit", "loaded", "shared", "ruled out", "stale"}[o]
}
