package segmented

// Stats describes a filter. Segments are read one at a time, so beside writers
// the figures belong to no single instant.
type Stats struct {
	Len      int // adds minus deletes
	Slots    int
	Segments int
	Bytes    int // heap held

	LoadFactor        float64 // share of the slots in use
	FalsePositiveRate float64 // expected of the filter as it is now

	FingerprintBits int
	BucketSize      int
	Stashed         int // entries that found no slot
	Repeated        int // entries whose further copies are counted, at up to about 28 bytes each
}

// Stats returns the filter's state, in time proportional to its segments.
func (f *Filter) Stats() Stats { return Stats(f.dir.Load().Stats()) }

// Len returns the number of adds minus the number of deletes.
func (f *Filter) Len() int { return f.Stats().Len }
