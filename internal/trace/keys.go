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
func readLikelyKeys(t *Trace, text *lines) error {
	// By then a large log has shown what it is, and has not yet filled memory.
	const decideAfter, sampleBytes = 1 << 20, 8 << 20

	keys, requests := len(t.Keys), len(t.Requests)
	table, sample := openTable(text, 0), text.peek(sampleBytes)
	var refusal error
	err := text.each(func(line string) error {
		if len(t.Requests)-requests == decideAfter {
			if refusal = table.refuseRecords(sample, oftenRepeats(len(t.Keys)-keys, decideAfter)); refusal != nil {
				return refusal
			}
		}
		return t.add(strings.TrimSpace(line), 0)
	})
	if read := len(t.Requests) - requests; err == nil && read > 0 && read <= decideAfter {
		refusal = table.refuseRecords(sample, oftenRepeats(len(t.Keys)-keys, read))
	}
	return cmp.Or(refusal, err)
}

// oftenRepeats reports whether a tenth or more of n values are repeats.
func oftenRepeats(distinct, n int) bool { return 10*(n-distinct) >= n }

// refuseRecords returns an error if a field of the lines repeats, and yet the lines
// seldom do or have a clock in them. Under a coarse clock, a hot key's lines repeat.
func (t *table) refuseRecords(sample []string, linesRepeat bool) error {
	fields, rows := surveyFields(sample, t.separator)
	if len(fields) < 2 {
		return nil
	}
	field, ok := likeliestKey(fields, rows)
	if !ok {
		return nil
	}
	sign := "its lines hardly ever repeat, but"
	if linesRepeat {
		clock := slices.IndexFunc(fields, func(f fieldValues) bool { return f.isClock(rows) })
		if clock < 0 || fields[field].returns == 0 {
			return nil
		}
		sign = fmt.Sprintf("field %d looks like a time, which never comes back as", clock+1)
	}
	flag := "-key " + strconv.Itoa(field+1)
	if t.rival != 0 {
		flag = "-format " + formatOf(t.separator) + " " + flag
	}
	// The last line but one is neither a greeting nor cut short.
	sample = slices.DeleteFunc(slices.Clone(sample), isBlank)
	line := strings.TrimSpace(sample[max(len(sample)-2, 0)])
	if _, _, err := parseAccessLine(line); err == nil {
		flag = "-format combined"
	} else if _, _, _, err := parseMonitorLine(strings.TrimPrefix(line, "+")); err == nil {
		flag = "-format redis"
	} else if _, _, err := parseARCLine(line); err == nil {
		flag = "-format arc for block ranges, or " + flag
	}
	return fmt.Errorf("%s field %d does. The fields are %s. Use %s, another field's number, or -key 0 for the whole line",
		sign, field+1, listFields(t.exampleRow()), flag)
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

func surveyFields(sample []string, separator rune) (fields []fieldValues, rows int) {
	for _, line := range sample {
		row := splitLine(line, separator)
		if widthOf(row) == 0 {
			continue
		}
		rows++
		for i, value := range row[:min(len(row), mostFields)] {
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
