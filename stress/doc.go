// Package stress hammers the library from many goroutines, through its public
// API alone. It has only tests:
//
//	go test ./stress                         # seconds
//	go test -race ./stress
//	go test ./stress -duration 1m -timeout 0 # for each scenario
//	go test ./stress -run Soak -soak 100000000 -v
//
// Each test prints its seed and, with -v, how many operations it checked.
// -seed changes the operations; the scheduler changes their interleaving.
package stress
