package main

import (
	"cmp"
	"errors"
	"flag"
	"regexp"
	"strconv"
	"strings"
)

const defaultRounds = 5

// A suite is one run's settings. With the zero value, everything runs in full.
type suite struct {
	only, rows, peers pattern
	sizes             []int
	rounds            int
	shrink            int // divides every size, for a quick check
	traces            string

	docs   string            // where to publish, if anywhere
	charts map[string]string // the running section's SVG, by file name
	served []result          // by section service, for the summary
}

func (s *suite) defineFlags() {
	flag.Func("only", "run the sections that match this `regexp`", s.only.set)
	flag.Func("rows", "of the cache's tables, measure the rows that match this `regexp`", s.rows.set)
	flag.Func("peers", "beside our cache, measure those that match this `regexp`", s.peers.set)
	flag.Func("sizes", "entries of the caches, as a `list` such as 10k,1M", s.setSizes)
	flag.IntVar(&s.rounds, "rounds", 0, "of the cache's timings, take the median of this many")
	flag.IntVar(&s.shrink, "shrink", 1, "divide every size by this")
	flag.StringVar(&s.traces, "traces", "", "`folder` of real traces; without it, their sections are skipped")
}

func (s *suite) setSizes(list string) error {
	for size := range strings.SplitSeq(strings.NewReplacer("k", "000", "M", "000000").Replace(list), ",") {
		n, err := strconv.Atoi(size)
		if err != nil || n < 2 {
			return errors.New("want sizes of at least 2, such as 500,10k,1M")
		}
		s.sizes = append(s.sizes, n)
	}
	return nil
}

// isNarrowed reports whether sections give less than their whole tables.
func (s *suite) isNarrowed() bool {
	return s.rows.re != nil || s.peers.re != nil || s.sizes != nil || s.shrink > 1
}

func (s *suite) scaled(n int) int { return max(n/max(s.shrink, 1), min(n, 64)) }

func (s *suite) sizesOr(usual ...int) []int {
	if s.sizes != nil {
		return s.sizes
	}
	return each(usual, s.scaled)
}

func (s *suite) roundsOr(usual int) int { return cmp.Or(max(s.rounds, 0), usual) }

// A pattern is a regular expression from a flag. Unset, it matches everything.
type pattern struct{ re *regexp.Regexp }

func (p *pattern) set(text string) (err error) {
	p.re, err = regexp.Compile(text)
	return err
}

func (p pattern) matches(name string) bool { return p.re == nil || p.re.MatchString(name) }
