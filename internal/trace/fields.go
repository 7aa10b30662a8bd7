package trace

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A table is text whose lines are divided into fields.
type table struct {
	rows      *csv.Reader
	separator rune
	top       [][]string // its first rows, at least one, which rows has yet to give
}

// openTable finds the separator if it is 0.
func openTable(r io.Reader, separator rune) *table {
	const topBytes = 1 << 16
	text := bufio.NewReaderSize(newLines(r, MaxLine), topBytes)
	peeked, _ := text.Peek(topBytes) // lines gives an error again
	top := string(peeked)
	if end := strings.LastIndexByte(top, '\n'); end > 0 {
		top = top[:end]
	}
	if separator == 0 {
		separator = findSeparator(top)
	}
	t := &table{rows: newRows(text, separator), separator: separator}
	for rows := newRows(strings.NewReader(top), separator); ; {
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
// a space. Semicolons come before commas, since they go with decimal commas.
func findSeparator(text string) rune {
	lines := strings.Split(quotedText.ReplaceAllString(text, "x"), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	best, most := ' ', len(lines)/2
	for _, mark := range "\t;,|" {
		n := 0
		for _, line := range lines {
			if strings.ContainsRune(strings.TrimSpace(line), mark) {
				n++
			}
		}
		if n > most {
			best, most = mark, n
		}
	}
	return best
}

func newRows(r io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(r)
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

// headerAt returns the header's place among the rows, or -1. It is the first
// row that has the name, if one is given. Any rows above it are a title.
func (t *table) headerAt(name string) int {
	const deepest = 20
	for i, row := range t.top[:min(len(t.top), deepest)] {
		if name != "" && t.fieldNamed(row, name) >= 0 || name == "" && t.isHeader(i) {
			return i
		}
	}
	return -1
}

// isHeader reports whether a row has no number, and under it a named column of
// numbers starts that goes on to the last row.
func (t *table) isHeader(at int) bool {
	row, above, below := t.top[at], t.top[:at+1], t.top[at+1:]
	if len(below) == 0 || slices.ContainsFunc(row, startsWithDigit) {
		return false
	}
	for i := range row {
		hasName := func(row []string) bool { return i < len(row) && strings.ContainsFunc(row[i], unicode.IsLetter) }
		hasNumber := func(row []string) bool { return i < len(row) && startsWithDigit(row[i]) }
		lacksNumber := func(row []string) bool { return !hasNumber(row) }
		if slices.ContainsFunc(above, hasName) && !slices.ContainsFunc(above, hasNumber) && !slices.ContainsFunc(below, lacksNumber) {
			return true
		}
	}
	return false
}

func startsWithDigit(field string) bool { return field != "" && '0' <= field[0] && field[0] <= '9' }

// fieldNamed allows for a header that is written as a comment.
func (t *table) fieldNamed(header []string, name string) int {
	if t.separator == ' ' && header[0] == "#" {
		header = header[1:]
	}
	return slices.IndexFunc(header, func(field string) bool {
		return strings.EqualFold(field, name) || strings.EqualFold(strings.TrimLeft(field, "# "), name)
	})
}

func isFieldName(field string) bool {
	_, err := strconv.Atoi(field)
	return field != "" && err != nil
}

// columns says where a table has its requests.
type columns struct {
	headerAt  int
	key, cost int // from 0; cost is -1 if there is none
}

func (t *table) findColumns(l Layout) (c columns, err error) {
	name := ""
	if isFieldName(l.Key) {
		name = l.Key
	} else if isFieldName(l.Cost) {
		name = l.Cost
	}
	c.headerAt = t.headerAt(name)
	if c.key, err = t.findColumn(l.Key, c.headerAt); err == nil {
		c.cost, err = t.findColumn(l.Cost, c.headerAt)
	}
	return c, err
}

func (t *table) findColumn(field string, headerAt int) (int, error) {
	if !isFieldName(field) {
		number, _ := strconv.Atoi(field)
		return number - 1, nil
	}
	if headerAt < 0 {
		headerAt = max(t.headerAt(""), 0)
	} else if i := t.fieldNamed(t.top[headerAt], field); i >= 0 {
		return i, nil
	}
	return 0, fmt.Errorf("no field is named %q: give a number, or a name from %s", field, listFields(t.top[headerAt]))
}

func listFields(row []string) string {
	const most = 16
	var list []string
	for i, field := range row[:min(len(row), most)] {
		list = append(list, fmt.Sprintf("%d=%s", i+1, excerpt(field)))
	}
	if len(row) > most {
		list = append(list, "...")
	}
	return strings.Join(list, " ")
}

func readFields(t *Trace, r io.Reader, separator rune) error {
	table := openTable(r, separator)
	at, header := columns{headerAt: -1}, []string(nil)
	for i := 0; ; i++ {
		row, err := nextRow(table.rows)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && i == 0 {
			at, err = table.findColumns(t.Layout)
		}
		switch {
		case err != nil:
			return err
		case i <= at.headerAt:
			header = table.top[i]
		case slices.Equal(row, header): // of a file that was joined on
		default:
			if err := table.addRow(t, row, at); err != nil {
				line, _ := table.rows.FieldPos(0)
				return fmt.Errorf("line %d %w", line, err)
			}
		}
	}
}

func (t *table) addRow(to *Trace, row []string, at columns) (err error) {
	var cost int64
	switch last := max(at.key, at.cost); {
	case slices.ContainsFunc(row, t.hasSwallowedRows):
		return errors.New("opens a quote that it does not close")
	case last >= len(row):
		return fmt.Errorf("has no field %d, when divided at %q: it has %s", last+1, t.separator, listFields(row))
	case row[at.key] == "":
		to.Skipped++
		return nil
	case at.cost >= 0:
		if cost, err = parseCost(row[at.cost]); err != nil {
			return err
		}
	}
	return to.add(row[at.key], cost)
}

// hasSwallowedRows tells a stray quote from a field that is meant to have several
// lines: what follows the line break has as many fields as a row.
func (t *table) hasSwallowedRows(field string) bool {
	_, rest, broken := strings.Cut(field, "\n")
	return broken && strings.Count(rest, string(t.separator)) >= len(t.top[0])-1
}
