// Package fuzz checks the library against simple models, through its public API,
// and internal/segment to choose a vector kernel. It has only native Go fuzz targets:
//
//	go test ./fuzz # the seed corpus
//	go test ./fuzz -fuzz FuzzFilter -fuzztime 5m -fuzzminimizetime 100x
//
// A target reads its input as a script of operations.
package fuzz
