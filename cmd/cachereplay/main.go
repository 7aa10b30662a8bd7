// Cachereplay answers "would this cache help my workload?". It replays a trace
// through cachefilter and through bare ristretto, and prints what each did.
//
// Usage:
//
//	cachereplay [flags] [trace ...]
//
// A trace has one key a line. A name that ends in .gz is decompressed, and - is
// standard input. Several traces are replayed as one, in order. With none, it
// replays a synthetic workload.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"
)

const usage = `Usage: cachereplay [flags] [trace ...]

Replays a trace through cuckoocache and bare ristretto. A trace has one key a
line; a name that ends in .gz is decompressed, and - is standard input. Several
traces are replayed as one. With none, a synthetic workload is used.

`

const (
	maxSize   = 1 << 30
	maxAbsent = 0.99
)

type options struct {
	sizes  []int
	absent float64
	json   bool
	traces []string
}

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

func parseFlags(args []string, help io.Writer) (opts options, err error) {
	flags := flag.NewFlagSet("cachereplay", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("size", "cache size in `entries`; repeat it, or give a list such as 1000,10000\n(default 1% and 10% of the distinct keys)", opts.addSizes)
	flags.Float64Var(&opts.absent, "absent", 0, "mix in keys that do not exist and never repeat, as this `share` of all requests (0 to 0.99)")
	flags.BoolVar(&opts.json, "json", false, "print one JSON object")

	if err = flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		_, _ = io.WriteString(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
	}
	if err == nil && !(opts.absent >= 0 && opts.absent <= maxAbsent) {
		err = fmt.Errorf("-absent is %g, want 0 to %g", opts.absent, maxAbsent)
	}
	opts.traces = flags.Args()
	return opts, err
}

func (o *options) addSizes(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || size < 1 || size > maxSize {
			return fmt.Errorf("want whole numbers from 1 to %d", maxSize)
		}
		o.sizes = append(o.sizes, size)
	}
	return nil
}
