package trace

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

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
	key, cost int // from 0; cost is -1 if there is none
}

// name returns a field that the layout gives by name, or "".
func (l Layout) name() string {
	for _, field := range []string{l.Key, l.Cost} {
		if isFieldName(field) {
			return field
		}
	}
	return ""
}

func (l Layout) columns(names []string) (c columns, err error) {
	if c.key, err = findColumn(l.Key, names); err == nil {
		c.cost, err = findColumn(l.Cost, names)
	}
	return c, err
}

func findColumn(field string, names []string) (int, error) {
	if !isFieldName(field) {
		number, _ := strconv.Atoi(field)
		return number - 1, nil
	}
	if i := fieldNamed(names, field); i >= 0 {
		return i, nil
	}
	return 0, errNoField(field, names)
}

func errNoField(name string, names []string) error {
	return fmt.Errorf("no field is named %q: give a number, or a name from %s", name, listFields(names))
}

// checkAligned returns an error if the names may stand above other fields than
// their own. A row may end early, unless spaces divide it: they hide an empty field.
func checkAligned(names, row []string, separator rune) error {
	if width := widthOf(row); width > len(names) || separator == ' ' && width != widthOf(names) {
		return fmt.Errorf("has %d fields for %d names: in place of names, give numbers from %s", width, widthOf(names), listFields(row))
	}
	return nil
}

// mostFields is how many fields are surveyed, or listed in a message.
const mostFields = 64

func listFields(row []string) string {
	var list []string
	for i, field := range row[:min(len(row), mostFields)] {
		list = append(list, fmt.Sprintf("%d=%s", i+1, excerpt(field)))
	}
	if len(row) > mostFields {
		list = append(list, "...")
	}
	return strings.Join(list, " ")
}

func (t *Trace) addRow(row []string, at columns, separator rune) error {
	if last := max(at.key, at.cost); last >= len(row) {
		return fmt.Errorf("has no field %d, when divided at %q: it has %s", last+1, separator, listFields(row))
	}
	if at.cost < 0 {
		return t.addFields(row[at.key], "")
	}
	return t.addFields(row[at.key], row[at.cost])
}

func (t *Trace) addFields(key, costText string) error {
	if key == "" {
		t.Skipped++
		return nil
	}
	cost, err := parseCost(costText)
	if err != nil {
		return err
	}
	return t.add(key, cost)
}
