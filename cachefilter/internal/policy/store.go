package policy

// An Arrival is a new entry.
type Arrival struct {
	ID   ID
	Cost int64
}

// A Store holds the entries. The policy calls it with its own lock held.
type Store interface {
	// Stripes returns the number of stripes.
	Stripes() int

	// Arrivals takes the entries that were added to a stripe since the last
	// call, oldest first. Some may have left again. The result is valid until
	// the next call.
	Arrivals(stripe int) []Arrival

	// Departures takes the total of the entries that have left since the last
	// call, other than by Evict. It can include some whose arrival is yet to be taken.
	Departures() (entries int, cost int64)

	// Find returns an entry's node, or nil if it has left. It takes no lock.
	Find(ID) *Node

	// Evict removes an entry and returns its cost, or 0 if it has left.
	Evict(ID) (cost int64)

	// Prefetch makes Find and Evict of these entries faster, by overlapping
	// their cache misses.
	Prefetch([]ID)
}
