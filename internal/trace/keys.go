package trace

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
)

func readKeys(t *Trace, r io.Reader) error {
	return eachLine(r, MaxLine, func(line string) error { return t.add(line, 0) })
}

// readLikelyKeys is readKeys for a file that nobody has said is one key a line.
// It refuses a log or a table, whose hit ratio would come out near zero.
func readLikelyKeys(t *Trace, r io.Reader) error {
	// By then a large log has shown what it is, and has not yet filled memory.
	const decideAfter = 1 << 20

	keys, requests := len(t.Keys), len(t.Requests)
	var refusal error
	err := eachLine(r, MaxLine, func(line string) error {
		if len(t.Requests)-requests == decideAfter {
			if refusal = refuseRecords(t.Keys[keys:], decideAfter); refusal != nil {
				return refusal
			}
		}
		return t.add(line, 0)
	})
	if read := len(t.Requests) - requests; err == nil && read <= decideAfter {
		refusal = refuseRecords(t.Keys[keys:], read)
	}
	return cmp.Or(refusal, err)
}

// oftenRepeats reports whether a tenth or more of n values are repeats.
func oftenRepeats(distinct, n int) bool { return 10*(n-distinct) >= n }

// refuseRecords returns an error if, of n lines, few repeat and yet a field does.
func refuseRecords(distinct []string, n int) error {
	if oftenRepeats(len(distinct), n) {
		return nil
	}
	table := openTable(sampleOf(distinct), 0)
	field, ok := likeliestKey(table)
	if !ok {
		return nil
	}
	flag, first := "-key "+strconv.Itoa(field+1), distinct[0]
	if _, _, err := parseAccessLine(first); err == nil {
		flag = "-format combined"
	} else if _, _, _, err := parseMonitorLine(distinct[min(1, len(distinct)-1)]); err == nil { // the first says OK
		flag = "-format redis"
	} else if _, _, err := parseARCLine(first); err == nil {
		flag = "-format arc for block ranges, or " + flag
	}
	return fmt.Errorf("its lines hardly ever repeat, but field %d does. The first line has %s. Use %s, another field's number, or -key 0 for the whole line",
		field+1, listFields(table.top[0]), flag)
}

func sampleOf(lines []string) io.Reader {
	const sampleBytes = 8 << 20
	var sample strings.Builder
	for i := 0; i < len(lines) && sample.Len() < sampleBytes; i++ {
		sample.WriteString(lines[i] + "\n")
	}
	return strings.NewReader(sample.String())
}

// fieldValues sums up one column.
type fieldValues struct {
	seen    map[string]bool
	last    string
	n       int
	returns int // to a value that was left; a clock makes none
}

func (f *fieldValues) add(value string) {
	if f.seen[value] && value != f.last {
		f.returns++
	}
	f.seen[value], f.last = true, value
	f.n++
}

// likeliestKey returns the most varied of the fields that often repeat. A field
// that never changes is part of a key, as in "user 17".
func likeliestKey(t *table) (field int, ok bool) {
	const widest = 64
	var fields []fieldValues
	rows := 0
	for row, err := nextRow(t.rows); err == nil; row, err = nextRow(t.rows) {
		rows++
		for i, value := range row[:min(len(row), widest)] {
			if i == len(fields) {
				fields = append(fields, fieldValues{seen: map[string]bool{}})
			}
			fields[i].add(value)
		}
	}
	best := 0
	for i, f := range fields {
		distinct := len(f.seen)
		if distinct < 2 || f.n-distinct < 2 || 2*f.n < rows || !oftenRepeats(distinct, f.n) {
			continue
		}
		if score := 1 + min(distinct, 10*f.returns); score > best {
			field, best = i, score
		}
	}
	return field, best > 0
}
