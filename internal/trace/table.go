package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A table is text whose lines are divided into fields, perhaps under a header.
type table struct {
	separator rune
	rival     rune       // another separator that fits as well, or 0
	top       [][]string // its first rows, at least one
}

// openTable only peeks at the text. It finds the separator if that is 0.
func openTable(text *lines, separator rune) *table {
	t, top := &table{separator: separator}, text.peek(topBytes)
	if separator == 0 {
		t.separator, t.rival = findSeparator(strings.Join(top, "\n"))
	}
	rows := rows{text: &lines{ahead: top, err: io.EOF}, separator: t.separator}
	for row, err := rows.next(); !errors.Is(err, io.EOF); row, err = rows.next() {
		if err == nil { // readTable meets any error again
			t.top = append(t.top, row)
		}
	}
	if t.top == nil {
		t.top = [][]string{{""}}
	}
	return t
}

const separators = "\t,;| "

// enclosedText is in quotes, or in parentheses as the details of a user agent are.
var enclosedText = regexp.MustCompile(`"[^"\n]*"|[^\n\t,;|]\([^()\n\t]*\)`)

// findSeparator returns the mark that most lines have outside of enclosed text, or
// else a space. It also returns a mark that as many lines have, unless the tie is a
// usual one: text between tabs holds anything, and in CSV it holds spaces.
func findSeparator(text string) (best, rival rune) {
	lines := strings.Split(enclosedText.ReplaceAllString(text, "x"), "\n")
	lines = slices.DeleteFunc(lines, isBlank)
	best, most := ' ', len(lines)/2
	for _, mark := range separators {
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

// headerAt returns the header's place among the rows, or -1. It is the first
// row that has the name, if one is given. Any rows above it are a title.
func (t *table) headerAt(name string) int {
	const deepest = 20
	rows := t.top[:min(len(t.top), deepest)]
	for i, row := range rows {
		if name != "" && fieldNamed(row, name) >= 0 || name == "" && t.isHeader(i) {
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
		lacksNumber := func(row []string) bool { return i >= len(row) || !hasNumber(row) && row[i] != "" && row[i] != "-" }
		if slices.ContainsFunc(above, hasName) && !slices.ContainsFunc(above, hasNumber) &&
			slices.ContainsFunc(below, hasNumber) && !slices.ContainsFunc(below, lacksNumber) {
			return true
		}
	}
	return false
}

func startsWithDigit(field string) bool { return field != "" && '0' <= field[0] && field[0] <= '9' }

// namesAt returns a header without the # that makes it a comment.
func (t *table) namesAt(at int) []string {
	names := t.top[at]
	if t.separator == ' ' && names[0] == "#" && at+1 < len(t.top) && len(names) == len(t.top[at+1])+1 {
		return names[1:]
	}
	return names
}

// titleRows counts the first rows that are narrower than one further down.
func (t *table) titleRows() int {
	return slices.IndexFunc(t.top, func(row []string) bool { return widthOf(row) >= widthOf(t.top[len(t.top)/2]) })
}

// exampleRow returns the header, or else the first row that is no title.
func (t *table) exampleRow() []string {
	if at := t.headerAt(""); at >= 0 {
		return t.namesAt(at)
	}
	return t.namesAt(t.titleRows())
}

// checkHeader returns an error unless the header fits the row under it.
func (t *table) checkHeader(at int) error {
	if at+1 == len(t.top) {
		return nil
	}
	if err := checkAligned(t.namesAt(at), t.top[at+1], t.separator); err != nil {
		return fmt.Errorf("the row under the header %w", err)
	}
	return nil
}

// findHeader returns the header's place among the rows, or -1, and the columns.
func (t *table) findHeader(l Layout, text *lines) (at int, c columns, err error) {
	if t.rival != 0 {
		return 0, c, fmt.Errorf("its fields may be divided at %q or at %q: say which, with -format %s or -format %s",
			t.separator, t.rival, formatOf(t.separator), formatOf(t.rival))
	}
	if row := t.top[0]; l.Format == "" && l.Key == "7" && len(row) > 7 && strings.HasPrefix(row[3], "[") && strings.Contains(row[5], " ") {
		return 0, c, errors.New("field 7 of an access log is the status, since the quoted request is one field: use -format combined, without -key, and -cost bytes for sizes")
	}
	name := l.name()
	if at = t.headerAt(name); name == "" {
		c, err = l.columns(nil)
		return at, c, err
	}
	if at >= 0 {
		c, err = l.columns(t.namesAt(at))
		return at, c, cmp.Or(t.checkHeader(at), err)
	}
	err = errNoField(name, t.exampleRow())
	for _, separator := range separators {
		other := openTable(text, separator)
		if at := other.headerAt(name); at >= 0 && other.checkHeader(at) == nil {
			return 0, c, fmt.Errorf("%w. If fields are divided at %q, use -format %s", err, separator, formatOf(separator))
		}
	}
	return 0, c, err
}

func readTable(t *Trace, text *lines, separator rune) error {
	table := openTable(text, separator)
	headerAt, columns, headerErr := table.findHeader(t.Layout, text)
	rows := rows{text: text, separator: table.separator}
	for i := 0; ; i++ {
		switch row, err := rows.next(); {
		case errors.Is(err, io.EOF):
			t.Joined += rows.joined
			return nil
		case err != nil:
			return err
		case headerErr != nil: // only now, since a file that is empty or not text has no header either
			return headerErr
		case i <= headerAt:
		case headerAt >= 0 && slices.Equal(row, table.top[headerAt]): // of a file that was joined on
		case len(row) <= columns.key && i < table.titleRows():
			t.Skipped++
		default:
			if err := t.addRow(row, columns, table.separator); err != nil {
				return fmt.Errorf("line %d %w", rows.line, err)
			}
		}
	}
}
