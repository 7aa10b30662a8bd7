package segment

// A Kernel is the set of vector instructions that batches use.
type Kernel uint8

// The kernels. Portable uses none, and is the definition of the answer.
const (
	Portable Kernel = iota
	AVX2
	AVX512
)

func (k Kernel) String() string { return [...]string{"portable", "AVX2", "AVX-512"}[k] }

// active is read by every batch, and written only by EachKernel.
var active = bestKernel()

// hasKernel reports whether a kernel can answer lookups in this layout.
func (l *Layout) hasKernel() bool {
	return active != Portable && l.FingerprintBits == 16 && l.BucketSize == 4
}

// EachKernel is for tests and benchmarks. It puts each kernel that the processor
// has in use in turn, from the plainest, so no batch may run between two turns.
func EachKernel(yield func(Kernel) bool) {
	defer func() { active = bestKernel() }()
	for active = Portable; active <= bestKernel(); active++ {
		if !yield(active) {
			return
		}
	}
}
