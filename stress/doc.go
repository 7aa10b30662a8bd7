// Package stress hammers the library from many goroutines, through its public
// API, and internal/segment to choose a vector kernel. It has only tests:
//
//	go test ./stress                         # seconds
//	go test -race ./stress
//	go test ./stress -duration 1m -timeout 0 # for each scenario
//	go test ./stress -run Soak -soak 100000000 -v
//
// A scenario of the cache runs past its time until it has reached the events that
// it is about, such as evictions or the rebuild of a filter.
//
// Each test prints its seed and, with -v, how many operations it checked.
// -seed changes the operations; the scheduler changes their interleaving.
package stress
