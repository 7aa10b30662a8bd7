package trace

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// headerAt returns the header's place among the rows, or -1. It is the first
// row that has the name, if one is given. Any rows above it are a title.
func (t *table) headerAt(name string) int {
	const deepest = 20
	rows := t.top[:min(len(t.top), deepest)]
	if i := slices.IndexFunc(rows, isFieldsDirective); i >= 0 {
		return i
	}
	for i, row := range rows {
		if name != "" && fieldNamed(row, name) >= 0 || name == "" && t.isHeader(i) {
			return i
		}
	}
	return -1
}

// isFieldsDirective reports whether a row is the header of a W3C or Zeek log. Its
// first word names no column, and the log's other rows that start with # are notes.
func isFieldsDirective(row []string) bool { return row[0] == "#Fields:" || row[0] == "#fields" }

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

// fieldNamed allows for a header that is written as a comment.
func fieldNamed(header []string, name string) int {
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
	if t.rival != 0 {
		return c, fmt.Errorf("its fields may be divided at %q or at %q: say which, with -format csv, semicolon, pipe or space", t.separator, t.rival)
	}
	if row := t.top[0]; l.Format == "" && l.Key == "7" && len(row) > 7 && strings.HasPrefix(row[3], "[") && strings.Contains(row[5], " ") {
		return c, errors.New("field 7 of an access log is the status, since the quoted request is one field: use -format combined")
	}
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
	} else if i := fieldNamed(t.top[headerAt], field); i >= 0 {
		return t.columnUnder(headerAt, i)
	}
	return 0, fmt.Errorf("no field is named %q: give a number, or a name from %s", field, listFields(t.top[headerAt]))
}

// columnUnder returns the column that name i of the header stands for, if the
// names line up with the fields.
func (t *table) columnUnder(headerAt, i int) (int, error) {
	header := t.top[headerAt]
	if isFieldsDirective(header) && i > 0 {
		return i - 1, nil
	}
	if headerAt+1 == len(t.top) {
		return i, nil
	}
	row := t.top[headerAt+1]
	names, fields := widthOf(header), widthOf(row)
	switch {
	case t.separator == ' ' && names == fields+1 && i > 0 && header[0] == "#":
		return i - 1, nil
	case fields > len(header) || t.separator == ' ' && fields != names:
		return 0, fmt.Errorf("the header has %d names for %d fields: give a number from %s", names, fields, listFields(row))
	}
	return i, nil
}

// widthOf leaves out empty fields at the end.
func widthOf(row []string) int {
	for row[len(row)-1] == "" { // no row is blank
		row = row[:len(row)-1]
	}
	return len(row)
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
		case header != nil && isFieldsDirective(header) && strings.HasPrefix(row[0], "#"):
			if isFieldsDirective(row) {
				line, _ := table.rows.FieldPos(0)
				return fmt.Errorf("line %d changes the fields: cut the file in two there", line)
			}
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
// lines: what follows the break has as many fields as a row.
func (t *table) hasSwallowedRows(field string) bool {
	_, rest, broken := strings.Cut(field, "\n")
	return broken && (t.separator == ' ' || strings.Count(rest, string(t.separator)) >= len(t.top[0])-1)
}
