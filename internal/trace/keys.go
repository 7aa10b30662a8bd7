package trace

import (
	"cmp"
	"fmt"
	"io"
	"slices"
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
			if refusal = refuseRecords(t, t.Requests[requests:], len(t.Keys)-keys); refusal != nil {
				return refusal
			}
		}
		return t.add(line, 0)
	})
	if read := len(t.Requests) - requests; err == nil && read > 0 && read <= decideAfter {
		refusal = refuseRecords(t, t.Requests[requests:], len(t.Keys)-keys)
	}
	return cmp.Or(refusal, err)
}

// oftenRepeats reports whether a tenth or more of n values are repeats.
func oftenRepeats(distinct, n int) bool { return 10*(n-distinct) >= n }

// refuseRecords returns an error if a field of the lines repeats, and yet the lines
// seldom do or have a clock in them. Under a coarse clock, a hot key's lines repeat.
func refuseRecords(t *Trace, lines []int32, distinct int) error {
	table := openTable(sampleOf(t, lines), 0)
	if !slices.ContainsFunc(table.top, func(row []string) bool { return len(row) > 1 }) {
		return nil
	}
	fields, rows := surveyFields(table)
	field, ok := likeliestKey(fields, rows)
	if !ok {
		return nil
	}
	sign := "its lines hardly ever repeat, but"
	if oftenRepeats(distinct, len(lines)) {
		clock := slices.IndexFunc(fields, func(f fieldValues) bool { return f.isClock(rows) })
		if clock < 0 || fields[field].returns == 0 {
			return nil
		}
		sign = fmt.Sprintf("field %d looks like a time, which never comes back as", clock+1)
	}
	flag, first, second := "-key "+strconv.Itoa(field+1), t.Keys[lines[0]], t.Keys[lines[min(1, len(lines)-1)]]
	if _, _, err := parseAccessLine(first); err == nil {
		flag = "-format combined"
	} else if _, _, _, err := parseMonitorLine(second); err == nil { // the first says OK
		flag = "-format redis"
	} else if _, _, err := parseARCLine(first); err == nil {
		flag = "-format arc for block ranges, or " + flag
	}
	return fmt.Errorf("%s field %d does. The first line has %s. Use %s, another field's number, or -key 0 for the whole line",
		sign, field+1, listFields(table.top[0]), flag)
}

func sampleOf(t *Trace, lines []int32) io.Reader {
	const sampleBytes = 8 << 20
	var sample strings.Builder
	for i := 0; i < len(lines) && sample.Len() < sampleBytes; i++ {
		sample.WriteString(t.Keys[lines[i]] + "\n")
	}
	return strings.NewReader(sample.String())
}

// fieldValues sums up one column.
type fieldValues struct {
	seen    map[string]bool
	last    string
	n       int
	numbers int // values that start with a digit
	returns int // to a value that was left; a clock makes none
}

func (f *fieldValues) add(value string) {
	if f.seen[value] && value != f.last {
		f.returns++
	}
	if startsWithDigit(value) {
		f.numbers++
	}
	f.seen[value], f.last = true, value
	f.n++
}

// isClock allows for a header.
func (f *fieldValues) isClock(rows int) bool {
	const fewestTicks = 5
	return f.numbers >= rows-1 && len(f.seen) >= fewestTicks && f.returns == 0
}

func surveyFields(t *table) (fields []fieldValues, rows int) {
	const widest = 64
	for row, err := nextRow(t.rows); err == nil; row, err = nextRow(t.rows) {
		rows++
		for i, value := range row[:min(len(row), widest)] {
			if i == len(fields) {
				fields = append(fields, fieldValues{seen: map[string]bool{}})
			}
			fields[i].add(value)
		}
	}
	return fields, rows
}

// likeliestKey returns the most varied of the fields that often repeat. A field
// that never changes is part of a key, as in "user 17".
func likeliestKey(fields []fieldValues, rows int) (field int, ok bool) {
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
