package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

// rows divides lines into fields, which may be quoted as in CSV. Logs leave quotes
// unescaped, which encoding/csv either refuses or lets run on over later rows.
type rows struct {
	text      *lines
	separator rune
	line      int   // where the last row starts
	width     int   // of the last row
	joined    int64 // lines that went on with a quoted field
}

// next returns a row that is not blank, or io.EOF.
func (r *rows) next() ([]string, error) {
	for {
		line, err := r.text.next()
		if err != nil {
			return nil, err
		}
		r.line = r.text.number
		row, open := split(line, r.separator)
		if open {
			if row, err = r.join(line); err != nil {
				return nil, err
			}
		}
		if widthOf(row) > 0 {
			r.width = len(row)
			return row, nil
		}
	}
}

// join reads the rest of a row whose first line ends inside quotes. It takes the
// quote for a stray one if two of the lines could be rows of their own.
func (r *rows) join(first string) ([]string, error) {
	stray := fmt.Errorf("line %d opens a quote that takes in later rows: close it on that line. If no field is meant to be quoted, %s",
		r.line, pipeThrough(`sed 's/"/%22/g'`))
	parts, size := []string{first}, len(first)
	for open := true; open; {
		line, err := r.text.next()
		if size += len(line) + len("\n"); errors.Is(err, io.EOF) || size > MaxLine || r.separator == ' ' {
			return nil, stray
		} else if err != nil {
			return nil, err
		}
		parts = append(parts, line)
		_, open = split(`" `+line, r.separator)
	}
	row, open := split(strings.Join(parts, "\n"), r.separator)
	widthOfLine := func(line string) int { return 1 + strings.Count(line, string(r.separator)) }
	usual := r.width // of the rows around this one
	if below := r.text.peek(1); len(below) > 0 && !isBlank(below[0]) {
		usual = max(usual, widthOfLine(below[0]))
	}
	width, whole := min(len(row), cmp.Or(usual, widthOfLine(first))), 0
	for _, line := range parts {
		if !isBlank(line) && widthOfLine(line) >= width {
			whole++
		}
	}
	if open || whole > 1 {
		return nil, stray
	}
	r.joined += int64(len(parts) - 1)
	return row, nil
}

// splitLine is split for text whose rows never span lines.
func splitLine(line string, separator rune) []string {
	row, _ := split(line, separator)
	return row
}

// split returns the fields of a row, less the space around each. If a quote is left
// open, it says so, and takes the quotes from there on for ordinary text.
func split(text string, separator rune) (row []string, open bool) {
	mark := string(separator)
	if separator == ' ' {
		text = strings.TrimSpace(text)
	}
	row = make([]string, 0, 1+strings.Count(text, mark))
	for more := true; more; {
		text = strings.TrimLeft(text, " ")
		field, rest, found := strings.Cut(text, mark)
		// A field may only start with a quotation, as in "Heroes"_(album).
		if !open && strings.HasPrefix(field, `"`) && (strings.Count(field, `"`)%2 == 1 || closesQuote(field[1:])) {
			if end := quotedLen(text[1:], mark); end < 0 {
				open = true
			} else {
				field = strings.ReplaceAll(text[1:1+end], `""`, `"`)
				_, rest, found = strings.Cut(text[1+end:], mark)
			}
		}
		row, text, more = append(row, strings.TrimSpace(field)), rest, found
	}
	return row, open
}

// quotedLen returns the place of the first quote that ends a field, or -1.
func quotedLen(text, separator string) int {
	start := 0
	for part := range strings.SplitSeq(text, separator) {
		if closesQuote(part) {
			return start + strings.LastIndexByte(part, '"')
		}
		start += len(part) + len(separator)
	}
	return -1
}

// closesQuote reports whether text ends in a quote that is not doubled.
func closesQuote(text string) bool {
	text = strings.TrimRight(text, " \t")
	return (len(text)-len(strings.TrimRight(text, `"`)))%2 == 1
}

// widthOf leaves out empty fields at the end.
func widthOf(row []string) int {
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return len(row)
}
