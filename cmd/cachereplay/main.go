// Cachereplay answers "would this cache help my workload?". It replays a trace
// through cachefilter, through ristretto with and without a filter, and through a
// plain LRU. It prints what each did beside the best that any cache could do.
//
// Usage:
//
//	cachereplay [flags] [trace ...]
//
// A trace has one key a line, unless -key or -format says otherwise. A name that
// ends in .gz or .zst is decompressed, and - is standard input. Several traces are
// replayed as one, in order. With none, it replays a synthetic workload.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

func main() {
	progress := io.Discard
	if term.IsTerminal(int(os.Stderr.Fd())) {
		progress = os.Stderr
	}
	if err := run(os.Args[1:], os.Stdin, os.Stdout, progress); err != nil {
		fmt.Fprintln(os.Stderr, "cachereplay:", err)
		os.Exit(1)
	}
}

func run(args []string, stdin io.Reader, stdout, progressTo io.Writer) error {
	opts, err := parseFlags(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return nil
	}
	if err != nil {
		return err
	}
	status := newProgress(progressTo)
	r, err := compare(opts, stdin, status)
	status.clear()
	if err != nil {
		return err
	}
	if opts.json {
		return r.writeJSON(stdout)
	}
	return r.writeTable(stdout)
}
