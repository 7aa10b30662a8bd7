package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/cuckoocache/cuckoocache/internal/trace"
)

const usage = `Usage: cachereplay [flags] [trace ...]

Replays a trace through cuckoocache, ristretto and a plain LRU. A trace has one
key a line, unless -key or -format says otherwise. A name that ends in .gz or
.zst is decompressed, and - is standard input. Several traces are replayed as
one. With none, a synthetic workload is used.

  cachereplay -size 1000,10000 keys.txt
  cachereplay -key id -cost bytes -size 64MB requests.csv.gz
  cachereplay -key req.uri requests.jsonl
  cachereplay -format combined access.log

`

const (
	maxEntries = 1 << 30
	maxBudget  = 1 << 50
	maxAbsent  = 0.99
)

type options struct {
	layout trace.Layout
	sizes  []int64
	absent float64
	json   bool
	traces []string
}

func parseFlags(args []string, help io.Writer) (opts options, err error) {
	var sizes []string
	flags := flag.NewFlagSet("cachereplay", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&opts.layout.Key, "key", "", "the `field` that holds the key: its number from 1, its name in the header,\nor its dotted path in JSON lines; 0 is the whole line")
	flags.StringVar(&opts.layout.Cost, "cost", "", "the `field` that holds a value's size; in an access log or oracleGeneral, bytes")
	flags.StringVar(&opts.layout.Format, "format", "", "the `name` of the traces' format:\n"+trace.Formats+"\n(with -key, the first six are usually told apart without it)")
	flags.Func("size", "the cache's `size` in entries, or with -cost a budget such as 64MB; repeat it, or\ngive a list such as 1000,10000 (default 1% and 10% of what all keys would take)",
		func(list string) error { sizes = append(sizes, strings.Split(list, ",")...); return nil })
	flags.Float64Var(&opts.absent, "absent", 0, "mix in keys that do not exist and never repeat, as this `share` of all requests (0 to 0.99)")
	flags.BoolVar(&opts.json, "json", false, "print one JSON object")

	switch opts.traces, err = parseAnywhere(flags, args); {
	case errors.Is(err, flag.ErrHelp):
		_, _ = io.WriteString(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
	case err != nil:
	case !(opts.absent >= 0 && opts.absent <= maxAbsent):
		err = fmt.Errorf("-absent is %g, want 0 to %g", opts.absent, maxAbsent)
	case opts.layout != trace.Layout{} && opts.traces == nil:
		err = errors.New("-key, -cost and -format need a trace: name a file, or - for standard input")
	default:
		opts.sizes, err = parseSizes(sizes, opts.layout.Cost != "")
	}
	return opts, err
}

// parseAnywhere lets flags follow file names, up to a "--". It returns the names.
func parseAnywhere(flags *flag.FlagSet, args []string) (names []string, err error) {
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		rest := flags.Args()
		if parsed := len(args) - len(rest); len(rest) == 0 || parsed > 0 && args[parsed-1] == "--" {
			return append(names, rest...), nil
		}
		names, args = append(names, rest[0]), rest[1:]
	}
}

func parseSizes(texts []string, budgets bool) (sizes []int64, err error) {
	limit, want := uint64(maxEntries), "a whole number of entries from 1 to 2^30"
	if budgets {
		limit, want = maxBudget, "a budget such as 64MB, from 1 to 2^50"
	}
	for _, text := range texts {
		text = strings.TrimSpace(text)
		size, err := humanize.ParseBytes(text)
		fraction := strings.Contains(text, ".") && !strings.ContainsFunc(text, unicode.IsLetter)
		switch {
		case err == nil && !budgets && strings.HasSuffix(strings.ToLower(text), "b"):
			return nil, fmt.Errorf("-size %s is in bytes: give a number of entries, or else -cost must say which field has a value's size", text)
		case err != nil || fraction || size < 1 || size > limit:
			return nil, fmt.Errorf("-size is %q, want %s", text, want)
		}
		sizes = append(sizes, int64(size))
	}
	return sizes, nil
}
