package trace

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A table is text whose lines are divided into fields.
type table struct {
	rows      *csv.Reader
	separator rune
	rival     rune       // another separator that fits as well, or 0
	top       [][]string // its first rows, at least one, which rows has yet to give
}

// openTable finds the separator if it is 0.
func openTable(r io.Reader, separator rune) *table {
	const topBytes = 1 << 16
	input := bufio.NewReaderSize(r, topBytes)
	peeked, _ := input.Peek(topBytes) // rows meets any error again
	decoded, _ := io.ReadAll(newLines(bytes.NewReader(peeked), MaxLine))
	top := strings.TrimSuffix(string(decoded), "\n")
	if end := strings.LastIndexByte(top, '\n'); end > 0 && len(peeked) == topBytes {
		top = top[:end] // the last line may be cut
	}
	t := &table{separator: separator}
	if separator == 0 {
		t.separator, t.rival = findSeparator(top)
	}
	t.rows = newRows(input, t.separator)
	for rows := newRows(strings.NewReader(top), t.separator); ; {
		row, err := nextRow(rows)
		if err != nil {
			break
		}
		t.top = append(t.top, slices.Clone(row))
	}
	if t.top == nil {
		t.top = [][]string{{""}}
	}
	return t
}

var quotedText = regexp.MustCompile(`"[^"\n]*"`)

// findSeparator returns the mark that most lines have outside of quotes, or else
// a space. It also returns a mark that as many lines have, unless the tie is a
// usual one: text between tabs holds anything, and in CSV it holds spaces.
func findSeparator(text string) (best, rival rune) {
	lines := strings.Split(quotedText.ReplaceAllString(text, "x"), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	best, most := ' ', len(lines)/2
	for _, mark := range "\t,;| " {
		n := 0
		for _, line := range lines {
			if strings.ContainsRune(strings.TrimSpace(line), mark) {
				n++
			}
		}
		switch {
		case best == ' ' && n <= most, best == '\t' && n <= most, mark == ' ' && best != '|':
		case n > most:
			best, rival, most = mark, 0, n
		case n == most:
			rival = mark
		}
	}
	return best, rival
}

// A quoteMender follows quoted fields from one line to the next.
type quoteMender struct {
	separator []byte
	open      bool // a quoted field goes on
}

// mend quotes each field that only starts with a quotation, as in
// "Heroes"_(album). A CSV reader would take it to be open until the next quote.
func (m *quoteMender) mend(line []byte) []byte {
	quote := []byte(`"`)
	if !bytes.Contains(line, quote) {
		return line
	}
	fields := bytes.Split(line, m.separator)
	for i, field := range fields {
		switch trimmed := bytes.TrimSpace(field); {
		case m.open:
			m.open = !closesQuote(field)
		case !bytes.HasPrefix(trimmed, quote):
		case closesQuote(trimmed[1:]):
			fields[i] = trimmed
		case bytes.Count(trimmed, quote)%2 == 0:
			fields[i] = slices.Concat(quote, bytes.ReplaceAll(trimmed, quote, []byte(`""`)), quote)
		default:
			m.open = true
		}
	}
	return bytes.Join(fields, m.separator)
}

// closesQuote reports whether text ends in a quote that is not doubled.
func closesQuote(text []byte) bool { return (len(text)-len(bytes.TrimRight(text, `"`)))%2 == 1 }

func newRows(r io.Reader, separator rune) *csv.Reader {
	text := newLines(r, MaxLine)
	text.edit = (&quoteMender{separator: []byte(string(separator))}).mend
	rows := csv.NewReader(text)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = separator, -1, true
	rows.LazyQuotes = true                    // logs do not escape a quote inside a field
	rows.TrimLeadingSpace = separator != '\t' // it would take an empty field's tab for space
	return rows
}

// nextRow skips rows that are blank, and trims the space around each field.
func nextRow(rows *csv.Reader) ([]string, error) {
	for {
		row, err := rows.Read()
		if err != nil {
			return nil, err
		}
		blank := true
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
			blank = blank && row[i] == ""
		}
		if !blank {
			return row, nil
		}
	}
}
